#pragma once

#include "common/event_loop.hpp"

namespace xrun {

// Accepts connections on the event loop. Must not be destroyed from its callback.
class Acceptor {
 public:
  Acceptor(const EventLoop& loop, Fd listener, std::function<void(Fd)> on_connection);

  int port() const;

 private:
  void accept();

  WatchedFd listener_;
  Timer retry_;
  std::function<void(Fd)> on_connection_;
};

}  // namespace xrun
