#include "rendezvous/net/link.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "common/error.hpp"
#include "common/net/socket.hpp"

namespace xrun {
namespace {

constexpr int most_beats_between_heartbeats = 3;

Duration beat_interval(Duration timeout) { return std::clamp<Duration>(timeout / 8, 1ms, 1s); }

}  // namespace

Link::Link(const EventLoop& loop, Fd socket, std::unique_ptr<TlsSession> tls)
    : socket_(std::in_place, loop, std::move(socket)), tls_(std::move(tls)), heartbeat_(loop) {
  flush();
}

void Link::receive(OnFrame on_frame, OnClose on_close) {
  handlers_ = std::make_shared<Handlers>(Handlers{std::move(on_frame), std::move(on_close)});
  if (socket_) socket_->when_readable([this] { read(); });
}

void Link::send(Frame frame) {
  if (!socket_) return;
  sent_since_beat_ = true;
  outgoing_.push(std::move(frame));
  flush();
}

void Link::send(SharedFrame frame) {
  if (!socket_) return;
  sent_since_beat_ = true;
  outgoing_.push(std::move(frame));
  flush();
}

void Link::flush() {
  for (std::string_view bytes; !(bytes = outgoing_.next_bytes()).empty();) {
    const ssize_t size = ::send(socket_->get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) {
      return socket_->when_writable([this] { flush(); });
    }
    // That takes the socket's error with it, and a read would then see a clean end.
    send_failed_ = send_failed_ || (size < 0 && errno != EPIPE);
    // A broken link drops the bytes. What the peer sent last is still to be read, then the error.
    outgoing_.mark_sent(size < 0 ? bytes.size() : size);
  }
}

void Link::read() {
  char buffer[128 << 10];
  const ssize_t size = recv(socket_->get(), buffer, sizeof buffer, 0);
  if (size == 0)
    return close(send_failed_ ? LinkEnd::broken : LinkEnd::closed, "the connection closed");
  if (size < 0 && errno != EAGAIN && errno != EINTR)
    return close(LinkEnd::broken, errno_text(errno));
  socket_->when_readable([this] { read(); });
  if (size < 0) return;

  silence_ = 0ms;
  beats_unheard_ = 0;
  const std::weak_ptr<void> alive = alive_;
  try {
    const std::string_view wire(buffer, size);
    if (tls_) {
      tls_->receive(wire, [this](std::string_view plain) { decoder_.feed(plain); });
      flush();
    } else {
      decoder_.feed(wire);
    }
    deliver();
  } catch (const WrongKey& error) {
    flush();
    close(LinkEnd::wrong_key, error.what());
  } catch (const ProtocolError& error) {
    if (!alive.expired()) close(LinkEnd::broken, error.what());
  }
}

void Link::deliver() {
  for (const std::weak_ptr<void> alive = alive_; !alive.expired();) {
    std::optional<Frame> frame = decoder_.next();
    if (!frame) return;
    if (frame->type == MessageType::heartbeat) {
      peer_is_suspended_ = !frame->body.empty();
      continue;
    }
    const auto handlers = handlers_;
    handlers->on_frame(std::move(*frame));
  }
}

void Link::keep_heartbeat(Duration timeout, Peer peer) {
  peer_ = peer;
  heartbeat_timeout_ = timeout;
  if (timeout > 0ms) heartbeat_.start_at_next_tick(beat_interval(timeout), [this] { beat(); });
}

void Link::announce_suspension(bool suspended) {
  if (std::exchange(suspended_, suspended) != suspended) send_heartbeat();
}

void Link::send_heartbeat() { send({MessageType::heartbeat, 0, suspended_ ? "\1" : ""}); }

bool Link::peer_seems_suspended() const { return beats_unheard_ > most_beats_between_heartbeats; }

void Link::beat() {
  const Duration interval = beat_interval(heartbeat_timeout_);
  const bool host_answers = peer_host_answers(socket_->get());
  const bool excused = (peer_ == Peer::parent || peer_is_suspended_) && host_answers;
  silence_ = excused ? 0ms : silence_ + interval;
  unacknowledged_ = host_answers ? 0ms : unacknowledged_ + interval;
  if (excused) ++beats_unheard_;
  // A child that was cut off is called silent, even if its last heartbeat came after our first
  // loss.
  const Duration lead = peer_ == Peer::child ? 2 * interval : 0ms;
  if (std::max(silence_, unacknowledged_ - lead) > heartbeat_timeout_) return give_up_on_peer();
  if (!sent_since_beat_ && outgoing_.empty()) send_heartbeat();
  sent_since_beat_ = false;
  if (on_beat_) on_beat_(std::max(silence_, unacknowledged_));
  keep_heartbeat(heartbeat_timeout_, peer_);
}

void Link::give_up_on_peer() {
  const std::string time = format_duration(heartbeat_timeout_) + " (--heartbeat-timeout)";
  if (silence_ > heartbeat_timeout_) return close(LinkEnd::silent, "silent for " + time);
  close(LinkEnd::broken, fmt::format("it is heard, but has acknowledged nothing for {}; large "
                                     "packets may be lost on the way, so compare the MTUs",
                                     time));
}

int Link::socket() const { return socket_->get(); }

void Link::close(LinkEnd end, const std::string& reason) {
  end_ = end;
  socket_.reset();
  heartbeat_.cancel();
  if (const auto handlers = std::move(handlers_)) handlers->on_close(reason);
}

}  // namespace xrun
