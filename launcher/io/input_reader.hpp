#pragma once

#include <unistd.h>

#include <deque>
#include <string>

#include "common/os/background_thread.hpp"
#include "common/os/event_loop.hpp"

namespace xrun {

// Reads the launcher's stdin on a thread: it may be a file, and making it non-blocking would
// disturb the shell that shares it.
class InputReader {
 public:
  using OnText = std::function<void(std::string)>;

  InputReader(const EventLoop& loop, OnText on_error)
      : loop_(loop), on_error_(std::move(on_error)) {}

  // Calls back on the loop with the next piece, which is empty at the end. After an error it does
  // not, so that no rank takes half of its input for all.
  void read(OnText on_bytes);
  // Until end_diversion(), every piece goes there instead, also that of a read under way.
  void divert(OnText on_keys);
  // `unused` is what read() gives next.
  void end_diversion(std::string unused);

 private:
  void proceed();
  void take(std::string bytes);
  bool means_no_more_input(int error) const;

  EventLoop loop_;
  OnText on_error_;
  OnText on_bytes_;
  OnText on_keys_;
  std::deque<std::string> pieces_;  // that nobody has asked for yet
  BackgroundThread thread_;
  bool is_reading_ = false;
  bool is_terminal_ = isatty(STDIN_FILENO) != 0;  // which cannot be asked after a hang-up
  bool has_read_ = false;
};

}  // namespace xrun
