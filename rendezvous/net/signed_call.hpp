// The two ends of a connection that carries one signed question, and its answers.
#pragma once

#include "rendezvous/net/link.hpp"
#include "rendezvous/net/signed_message.hpp"

namespace xrun {

// Asks, on the event loop. May be destroyed from its own callbacks.
class SignedCall {
 public:
  SignedCall(const EventLoop& loop, const JobKey& key, Fd socket, Frame question);

  // May be called again to hand the call on, as with a Link.
  void receive(Link::OnFrame on_answer, Link::OnClose on_close);
  // For a long wait: the call then closes if the other host vanishes.
  void keep_alive() const;

 private:
  void read();
  void close(const std::string& reason);

  const JobKey& key_;
  WatchedFd socket_;
  std::string nonce_;
  std::string arrived_;
  Link::OnFrame on_answer_;
  Link::OnClose on_close_;
  std::shared_ptr<void> alive_ = std::make_shared<char>();
};

// Whoever has asked. It holds only a descriptor, which the event loop does not watch.
class Asker {
 public:
  Asker(const JobKey& key, Fd socket, std::string nonce)
      : key_(&key), socket_(std::move(socket)), nonce_(std::move(nonce)) {}

  // It leaves when this is destroyed, or else within 200 ms.
  void answer(Frame frame) const;

 private:
  const JobKey* key_;
  Fd socket_;
  std::string nonce_;
};

// For the little that fits the buffer of a new socket. A failure shows at the other end.
void send_short(int socket, std::string_view bytes, int flags = 0);

}  // namespace xrun
