#include "rendezvous/net/listener.hpp"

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
  for (Caller& caller : callers_) caller.link->send(encode(Greeting{node_}));
}

void Listener::admit(Fd socket) {
  if (callers_.size() >= most_callers_) callers_.pop_front();
  const auto caller = callers_.emplace(callers_.end(), loop_);
  caller->link = std::make_unique<Link>(
      loop_, std::move(socket), std::make_unique<TlsSession>(key_, TlsSession::Role::server));
  caller->deadline.start(caller_timeout, [this, caller] { callers_.erase(caller); });
  caller->link->receive(
      [this, caller](const Frame& first) {
        std::unique_ptr<Link> link = std::move(caller->link);
        callers_.erase(caller);
        on_caller_(link, first);
      },
      [this, caller](const std::string&) {
        if (on_wrong_key_ && caller->link->how_it_ended() == LinkEnd::wrong_key) on_wrong_key_();
        callers_.erase(caller);
      });
  if (node_ != unknown_node) caller->link->send(encode(Greeting{node_}));
}

}  // namespace xrun
