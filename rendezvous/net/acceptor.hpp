#pragma once

#include "common/os/event_loop.hpp"

namespace xrun {

// Accepts connections on the event loop. Must not be destroyed from its callback.
class Acceptor {
 public:
  Acceptor(const EventLoop& loop, Fd listener, std::function<void(Fd)> on_connection,
           Callback on_out_of_descriptors = {});

  int port() const;
  // For TCP. The kernel then keeps a caller until its first bytes have come, or for a second.
  void await_first_bytes() const;

 private:
  void accept();

  WatchedFd listener_;
  Timer retry_;
  std::function<void(Fd)> on_connection_;
  Callback on_out_of_descriptors_;
};

}  // namespace xrun
