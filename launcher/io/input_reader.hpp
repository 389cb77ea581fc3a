#pragma once

#include <unistd.h>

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

 private:
  bool means_no_more_input(int error) const;

  EventLoop loop_;
  OnText on_error_;
  BackgroundThread thread_;
  bool is_terminal_ = isatty(STDIN_FILENO) != 0;  // which cannot be asked after a hang-up
  bool has_read_ = false;
};

}  // namespace xrun
