#pragma once

#include <optional>
#include <string>

#include "common/os/event_loop.hpp"

namespace xrun {

// Writes the launcher's stdin into a rank's pipe, and asks for each piece only when the last is in.
class InputFeed {
 public:
  InputFeed(const EventLoop& loop, Callback want_more);

  void connect(Fd pipe);
  // No bytes mean the end.
  void feed(std::string bytes);

 private:
  void write();

  EventLoop loop_;
  Callback want_more_;
  std::optional<WatchedFd> pipe_;
  std::string waiting_;
};

}  // namespace xrun
