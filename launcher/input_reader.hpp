#pragma once

#include <string>

#include "common/background_thread.hpp"
#include "common/event_loop.hpp"

namespace xrun {

// Reads the launcher's stdin on a thread: it may be a file, and making it non-blocking would
// disturb the shell that shares it.
class InputReader {
 public:
  explicit InputReader(const EventLoop& loop) : loop_(loop) {}

  // Calls back on the loop with the next piece, which is empty at the end.
  void read(std::function<void(std::string)> on_bytes);

 private:
  EventLoop loop_;
  BackgroundThread thread_;
};

}  // namespace xrun
