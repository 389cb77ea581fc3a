#include "rendezvous/client/channel.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>

namespace xrun::standalone {

// A host that dies silently gives up its ranks within a minute.
Channel::Channel(Fd socket) : socket_(std::move(socket)) {
  const auto set = [this](int level, int name, int value) {
    setsockopt(socket_.get(), level, name, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_KEEPIDLE, 20);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set(IPPROTO_TCP, TCP_KEEPCNT, 8);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
}

pollfd Channel::interest() const {
  return {socket_.get(), static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
}

void Channel::send(const Frame& frame) {
  append_frame(frame, unsent_);
  flush();
}

void Channel::flush() {
  if (unsent_.empty()) return;
  const ssize_t size = ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
  if (size >= 0) {
    unsent_.erase(0, size);
  } else if (errno != EAGAIN && errno != EINTR) {
    unsent_.clear();  // reading finds the connection closed
  }
}

bool Channel::advance() {
  flush();
  char buffer[16384];
  const std::optional<size_t> size = read_available(socket_.get(), buffer, sizeof buffer);
  decoder_.feed({buffer, size.value_or(0)});
  bytes_received_ += size.value_or(0);
  return size != 0;
}

void Channel::hang_up() { shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace xrun::standalone
