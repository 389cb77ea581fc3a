#include "rendezvous/net/listener.hpp"

#include <cerrno>

#include "rendezvous/protocol/wireup_messages.hpp"

namespace xrun {
namespace {

constexpr Duration caller_timeout = 60s;

}  // namespace

Listener::Listener(const EventLoop& loop, JobKey& key, int node, bool loopback_only,
                   PortRange ports, OnCaller on_caller)
    : Listener(
          loop, key, node,
          listen_tcp(loopback_only ? std::optional(IpAddress::loopback()) : std::nullopt, ports),
          std::move(on_caller)) {}

Listener::Listener(const EventLoop& loop, JobKey& key, int node, Fd socket, OnCaller on_caller)
    : loop_(loop),
      key_(key),
      node_(node),
      on_caller_(std::move(on_caller)),
      acceptor_(loop, std::move(socket), [this](Fd caller) { admit(std::move(caller)); }) {}

void Listener::set_node(int node) {
  if (std::exchange(node_, node) != unknown_node) return;
  for (auto caller = callers_.begin(); caller != callers_.end();) greet(caller++);
}

void Listener::on_question(OnQuestion handler) {
  on_question_ = std::move(handler);
  acceptor_.await_first_bytes();
}

void Listener::admit(Fd socket) {
  if (callers_.size() >= most_callers_) callers_.pop_front();
  hear(callers_.emplace(callers_.end(), loop_), std::move(socket));
}

// If a question has come with its connection, the event loop never hears of either.
void Listener::hear(Place caller, Fd socket) {
  const auto await_more = [&] {
    wait_for(caller);
    caller->silent.emplace(loop_, std::move(socket)).when_readable([this, caller] {
      Fd readable = caller->silent->release();
      caller->silent.reset();
      hear(caller, std::move(readable));
    });
  };
  char buffer[4096];
  if (caller->question.empty()) {
    const ssize_t peeked = recv(socket.get(), buffer, 1, MSG_PEEK);
    if (peeked < 0 && errno == EAGAIN) return await_more();
    if (peeked > 0 && buffer[0] != static_cast<char>(SignedMessage::Kind::question))
      return shake_hands(caller, std::move(socket));
  }
  const std::optional<size_t> size = read_available(socket.get(), buffer, sizeof buffer);
  if (size == 0) return drop(caller);
  caller->question.append(buffer, size.value_or(0));
  std::optional<SignedMessage> question;
  try {
    question = take_signed(key_, SignedMessage::Kind::question, caller->question);
  } catch (const ProtocolError&) {
    send_short(socket.get(), SignedMessage::refusal);
    return drop(caller);
  }
  if (!question) return await_more();
  take_question(caller, {key_, std::move(socket), std::move(question->nonce)}, question->frame);
}

void Listener::wait_for(Place caller) {
  if (!caller->deadline.pending())
    caller->deadline.start(caller_timeout, [this, caller] { drop(caller); });
}

void Listener::take_question(Place caller, Asker asker, const Frame& question) {
  if (question.type == Greeting::type) {
    caller->prober = std::move(asker);
    return node_ == unknown_node ? wait_for(caller) : greet(caller);
  }
  drop(caller);
  try {
    if (on_question_) on_question_(std::move(asker), question);
  } catch (const ProtocolError&) {
    return;  // the asker has been dropped, as a link would be
  }
}

void Listener::shake_hands(Place caller, Fd socket) {
  wait_for(caller);
  caller->link = std::make_unique<Link>(
      loop_, std::move(socket), std::make_unique<TlsSession>(key_, TlsSession::Role::server));
  caller->link->receive(
      [this, caller](const Frame& first) {
        std::unique_ptr<Link> link = std::move(caller->link);
        drop(caller);
        on_caller_(link, first);
      },
      [this, caller](const std::string&) {
        if (on_wrong_key_ && caller->link->how_it_ended() == LinkEnd::wrong_key) on_wrong_key_();
        drop(caller);
      });
  if (node_ != unknown_node) greet(caller);
}

void Listener::greet(Place caller) {
  if (caller->link) caller->link->send(encode(Greeting{node_}));
  if (!caller->prober) return;
  caller->prober->answer(encode(Greeting{node_}));
  drop(caller);
}

}  // namespace xrun
