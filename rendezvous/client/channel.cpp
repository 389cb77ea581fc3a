#include "rendezvous/client/channel.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

namespace xrun {
namespace {

constexpr size_t chunk_bytes = 32768;

}  // namespace

void Channel::send(const Frame& frame) {
  queue(frame);
  for (flush(); is_sending(); flush()) {
    pollfd writable{socket_.get(), POLLOUT, 0};
    poll(&writable, 1, -1);
  }
}

std::optional<Frame> Channel::receive(Duration timeout) {
  for (const Clock::time_point deadline = Clock::now() + timeout;; read()) {
    if (std::optional<Frame> frame = next()) return frame;
    const Duration left = time_until(deadline);
    pollfd readable{socket_.get(), POLLIN, 0};
    if (!is_open() || poll(&readable, 1, static_cast<int>(left.count())) == 0) return std::nullopt;
  }
}

void Channel::queue(const Frame& frame) {
  queued_ += std::exchange(borrowed_, {});
  append_frame(frame, queued_);
}

void Channel::queue_borrowed(MessageType type, std::string_view body) {
  if (body.size() <= chunk_bytes) return queue({type, 0, std::string(body)});
  queued_ += std::exchange(borrowed_, body);
  queued_ += frame_header(type, 0, body.size());
}

std::string_view Channel::unsent() const {
  return queued_.empty() ? borrowed_ : std::string_view(queued_).substr(queued_sent_);
}

// A broken connection drops the bytes. What the peer sent last is still to be read.
void Channel::flush() {
  for (std::string_view bytes; !(bytes = unsent()).empty();) {
    const ssize_t size = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (size < 0 && send_error_ == 0) send_error_ = errno;
    if (size > 0) bytes_sent_ += size;
    const size_t done = size < 0 ? bytes.size() : size;
    if (queued_.empty()) {
      borrowed_.remove_prefix(done);
    } else if (done < bytes.size()) {
      queued_sent_ += done;
    } else {
      std::string().swap(queued_);  // which frees the room of a long frame
      queued_sent_ = 0;
    }
  }
}

pollfd Channel::interest() const {
  return {socket_.get(), static_cast<short>(is_sending() ? POLLIN | POLLOUT : POLLIN), 0};
}

void Channel::advance() {
  flush();
  read();
}

void Channel::read() {
  char buffer[chunk_bytes];
  const ssize_t size = recv(socket_.get(), buffer, sizeof buffer, 0);
  if (size > 0) {
    bytes_received_ += size;
    decoder_.feed({buffer, static_cast<size_t>(size)});
  } else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
    read_error_ = size == 0 ? ECONNRESET : errno;
  }
}

void Channel::hang_up() { shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace xrun
