#pragma once

#include <poll.h>

#include "common/os/fd.hpp"
#include "rendezvous/protocol/frame.hpp"

namespace xrun::standalone {

// Frames over a TCP connection, for a caller that does its own polling.
class Channel {
 public:
  explicit Channel(Fd socket);

  pollfd interest() const;
  void send(const Frame& frame);
  // Sends and receives what it can. False once the other end has gone, though frames may be left.
  bool advance();
  // Throws ProtocolError for junk.
  std::optional<Frame> next() { return decoder_.next(); }
  size_t bytes_received() const { return bytes_received_; }

  // Ends the connection even if a forked child has a copy of it.
  void hang_up();
  void close_own_copy() { socket_.reset(); }

 private:
  void flush();

  Fd socket_;
  std::string unsent_;
  FrameDecoder decoder_;
  size_t bytes_received_ = 0;
};

}  // namespace xrun::standalone
