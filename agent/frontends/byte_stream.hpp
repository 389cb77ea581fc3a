#pragma once

#include "common/os/event_loop.hpp"

namespace xrun {

// Bytes over a connected socket, on the event loop. May be destroyed from its own callbacks.
class ByteStream {
 public:
  using OnBytes = std::function<void(std::string_view)>;

  ByteStream(const EventLoop& loop, Fd socket) : socket_(loop, std::move(socket)) {}

  // May be called again to hand the stream on.
  void receive(OnBytes on_bytes, Callback on_end);
  // Delivers what has arrived and then the end, as if the peer had closed.
  void drain();

  // Never blocks and never calls back.
  void send(std::string_view bytes);
  // The peer reads the end after what has been sent.
  void finish_sending();
  size_t unsent() const { return outgoing_.size() - sent_; }
  int socket() const { return socket_.get(); }

 private:
  bool read();
  void flush();

  WatchedFd socket_;
  OnBytes on_bytes_;
  Callback on_end_;
  std::string outgoing_;
  size_t sent_ = 0;
  bool finishing_ = false;
  std::shared_ptr<void> alive_ = std::make_shared<char>();
};

}  // namespace xrun
