#pragma once

#include <array>

#include "rendezvous/protocol/job_messages.hpp"
#include "rendezvous/status/exit_details.hpp"

namespace xrun {

// The end of what one rank has written, for its status and for the account of its failure.
class OutputTail {
 public:
  static constexpr size_t most_bytes = 64 << 10;

  OutputTail() = default;
  OutputTail(int rank, const StreamSetup& streams);

  void add(Stream stream, std::string_view bytes);
  std::string last_line() const;
  // With its last Python traceback, or else its last 10 lines. A hidden rank gets the longer.
  ExitDetails exit_details(int status) const;

 private:
  std::string_view tail(Stream stream) const;
  size_t limit(Stream stream) const;

  int rank_ = 0;
  bool is_hidden_ = false;
  Stream errors_ = Stream::err;
  Stream last_stream_ = Stream::out;
  std::array<std::string, 2> tails_;  // by Stream; each up to twice its limit
};

}  // namespace xrun
