#pragma once

#include <array>

#include "common/os/event_loop.hpp"
#include "launcher/io/folding/line_folder.hpp"
#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// --fold-output on the event loop, with a LineFolder for each stream.
class FoldedOutput {
 public:
  // The tag is empty for what one rank has written. Otherwise it is "[0-3] ", and the output's
  // rank means nothing.
  using Print =
      std::function<void(Output, const std::string& tag, Duration age, Callback on_written)>;

  FoldedOutput(const EventLoop& loop, Print print) : timer_(loop), print_(std::move(print)) {}

  // The callback, which returns the sender's credit, waits for all that has been passed on for
  // printing, but not for what is held. So a slow reader slows the ranks, and holding does not.
  void feed(const Output& output, Callback on_taken);
  void flush();
  // Flushes, and forgets what has been printed.
  void start_afresh();

 private:
  struct Lane {
    LineFolder folder;
    // One for each piece that is being written, with the callbacks that wait for it.
    std::deque<std::vector<Callback>> writes;
  };

  Lane& lane_of(Stream stream) { return lanes_.at(static_cast<size_t>(stream)); }
  void print_what_is_ready();
  void print(Stream stream, LineFolder::Piece piece, Clock::time_point now);

  std::array<Lane, 2> lanes_;
  Timer timer_;
  Clock::time_point timer_due_;
  Print print_;
};

}  // namespace xrun
