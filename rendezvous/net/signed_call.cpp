#include "rendezvous/net/signed_call.hpp"

#include "common/net/socket.hpp"

namespace xrun {

SignedCall::SignedCall(const EventLoop& loop, const JobKey& key, Fd socket, Frame question)
    : key_(key), socket_(loop, std::move(socket)) {
  const SignedMessage message = make_question(std::move(question));
  nonce_ = message.nonce;
  send_short(socket_.get(), sign(key_, message));
}

void SignedCall::receive(Link::OnFrame on_answer, Link::OnClose on_close) {
  on_answer_ = std::move(on_answer);
  on_close_ = std::move(on_close);
  socket_.when_readable([this] { read(); });
}

void SignedCall::keep_alive() const { set_keepalive(socket_.get(), 30s, 10s, 3); }

void SignedCall::read() {
  char buffer[4096];
  const std::optional<size_t> size = read_available(socket_.get(), buffer, sizeof buffer);
  if (size == 0) return close("the connection closed");
  arrived_.append(buffer, size.value_or(0));
  const std::weak_ptr<void> alive = alive_;
  try {
    while (auto answer = take_signed(key_, SignedMessage::Kind::answer, arrived_)) {
      if (answer->nonce != nonce_) throw ProtocolError("it answered another question");
      const Link::OnFrame on_answer = on_answer_;
      on_answer(std::move(answer->frame));
      if (alive.expired()) return;
    }
    socket_.when_readable([this] { read(); });
  } catch (const ProtocolError& error) {
    if (!alive.expired()) close(error.what());
  }
}

void SignedCall::close(const std::string& reason) {
  socket_.when_readable([] {});
  std::exchange(on_close_, {})(reason);
}

// Packets are most of a call's cost, so the answers share one with the end of the connection.
void Asker::answer(Frame frame) const {
  send_short(socket_.get(), sign(*key_, {SignedMessage::Kind::answer, nonce_, std::move(frame)}),
             MSG_MORE);
}

void send_short(int socket, std::string_view bytes, int flags) {
  if (send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL | flags) != std::ssize(bytes))
    shutdown(socket, SHUT_RDWR);
}

}  // namespace xrun
