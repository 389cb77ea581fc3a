#pragma once

#include <list>

#include "common/net/socket.hpp"
#include "rendezvous/net/acceptor.hpp"
#include "rendezvous/net/link.hpp"

namespace xrun {

// The job's TCP server on one node. Lets in callers that know the key and then say something;
// probes, junk and silence are dropped.
class Listener {
 public:
  // The link is dropped unless the handler moves it away.
  using OnCaller = std::function<void(std::unique_ptr<Link>& link, const Frame& first)>;

  Listener(const EventLoop& loop, JobKey& key, int node, bool loopback_only, PortRange ports,
           OnCaller on_caller);
  Listener(const EventLoop& loop, JobKey& key, int node, Fd socket, OnCaller on_caller);

  int port() const { return acceptor_.port(); }
  // For an agent that learns its number only after it has said where it listens. Until then
  // callers are not greeted.
  void set_node(int node);
  // The oldest caller is dropped when too many have yet to speak, so a crowd must be announced.
  void expect_callers(size_t count) { most_callers_ += count; }
  void on_wrong_key(Callback callback) { on_wrong_key_ = std::move(callback); }

  static constexpr int unknown_node = -2;

 private:
  struct Caller {
    explicit Caller(const EventLoop& loop) : deadline(loop) {}
    std::unique_ptr<Link> link;
    Timer deadline;
  };

  void admit(Fd socket);

  EventLoop loop_;
  JobKey& key_;
  int node_;
  OnCaller on_caller_;
  Callback on_wrong_key_;
  size_t most_callers_ = 2048;
  std::list<Caller> callers_;
  Acceptor acceptor_;
};

}  // namespace xrun
