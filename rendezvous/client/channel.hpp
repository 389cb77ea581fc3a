#pragma once

#include <poll.h>

#include "common/os/fd.hpp"
#include "common/text/duration.hpp"
#include "rendezvous/protocol/frame.hpp"

namespace xrun {

// Frames over a non-blocking socket, for code with no event loop. Link is the one for the loop.
class Channel {
 public:
  explicit Channel(Fd socket) : socket_(std::move(socket)) {}

  // These two block. One thread may send while another receives.
  void send(const Frame& frame);
  // Nothing if the time passes or the connection has closed. Throws ProtocolError for junk.
  std::optional<Frame> receive(Duration timeout);

  // The rest never block, and are for a caller that polls many channels.
  void queue(const Frame& frame);
  // A long body is not copied, and must outlive the channel.
  void queue_borrowed(MessageType type, std::string_view body);
  void flush();
  pollfd interest() const;
  // Sends and receives what it can. Frames may be left when the connection has closed.
  void advance();
  // Throws ProtocolError for junk.
  std::optional<Frame> next() { return decoder_.next(); }

  bool is_sending() const { return !unsent().empty(); }
  bool is_open() const { return read_error_ == 0; }
  // The errno value of the first failure, or 0. A clean end counts as ECONNRESET.
  int error() const { return send_error_ != 0 ? send_error_ : read_error_; }
  size_t bytes_sent() const { return bytes_sent_; }
  size_t bytes_received() const { return bytes_received_; }

  // Ends the connection even if a forked child has a copy of it.
  void hang_up();
  void close_own_copy() { socket_.reset(); }

 private:
  std::string_view unsent() const;
  void read();

  Fd socket_;

  std::string queued_;
  size_t queued_sent_ = 0;
  std::string_view borrowed_;  // goes after queued_
  size_t bytes_sent_ = 0;
  int send_error_ = 0;

  FrameDecoder decoder_;
  size_t bytes_received_ = 0;
  int read_error_ = 0;
};

}  // namespace xrun
