#include "agent/frontends/byte_stream.hpp"

#include <sys/socket.h>

#include <cerrno>

namespace xrun {

void ByteStream::receive(OnBytes on_bytes, Callback on_end) {
  on_bytes_ = std::move(on_bytes);
  on_end_ = std::move(on_end);
  socket_.when_readable([this] { read(); });
}

void ByteStream::drain() {
  const std::weak_ptr<void> alive = alive_;
  // Bounded, because a child of the peer may still be writing.
  for (int reads = 0; reads < 64 && !alive.expired() && read();) ++reads;
  if (!alive.expired() && on_end_) std::exchange(on_end_, {})();
}

// True if there were bytes.
bool ByteStream::read() {
  if (!on_end_) return false;
  char buffer[64 << 10];
  const std::optional<size_t> size = read_available(socket_.get(), buffer, sizeof buffer);
  if (size == 0) {
    std::exchange(on_end_, {})();
    return false;
  }
  socket_.when_readable([this] { read(); });
  if (!size) return false;
  const OnBytes outlives_this = on_bytes_;
  outlives_this({buffer, *size});
  return true;
}

void ByteStream::send(std::string_view bytes) {
  outgoing_ += bytes;
  flush();
}

void ByteStream::finish_sending() {
  finishing_ = true;
  flush();
}

void ByteStream::flush() {
  while (unsent() > 0) {
    const ssize_t size = ::send(socket_.get(), &outgoing_[sent_], unsent(), MSG_NOSIGNAL);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) {
      return socket_.when_writable([this] { flush(); });
    }
    if (size < 0) break;  // reading will find the end
    sent_ += size;
  }
  outgoing_.clear();
  sent_ = 0;
  if (finishing_) shutdown(socket_.get(), SHUT_WR);
}

}  // namespace xrun
