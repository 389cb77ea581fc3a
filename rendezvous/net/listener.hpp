#pragma once

#include <list>

#include "common/net/socket.hpp"
#include "rendezvous/net/acceptor.hpp"
#include "rendezvous/net/signed_call.hpp"

namespace xrun {

// The job's TCP server on one node. Lets in callers that know the key and then say something, and
// answers probes. Junk and silence are dropped.
class Listener {
 public:
  // The link is dropped unless the handler moves it away.
  using OnCaller = std::function<void(std::unique_ptr<Link>& link, const Frame& first)>;
  // It may throw ProtocolError.
  using OnQuestion = std::function<void(Asker, const Frame& question)>;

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
  // For signed questions other than probes, of which thousands may come.
  void on_question(OnQuestion handler);

  static constexpr int unknown_node = -2;

 private:
  // It has one of `silent`, `link` and `prober`.
  struct Caller {
    explicit Caller(const EventLoop& loop) : deadline(loop) {}
    std::optional<WatchedFd> silent;
    std::string question;  // as much as has come
    std::unique_ptr<Link> link;
    std::optional<Asker> prober;
    Timer deadline;
  };
  using Place = std::list<Caller>::iterator;

  void admit(Fd socket);
  void hear(Place caller, Fd socket);
  void wait_for(Place caller);
  void take_question(Place caller, Asker asker, const Frame& question);
  void shake_hands(Place caller, Fd socket);
  void greet(Place caller);
  void drop(Place caller) { callers_.erase(caller); }

  EventLoop loop_;
  JobKey& key_;
  int node_;
  OnCaller on_caller_;
  OnQuestion on_question_;
  Callback on_wrong_key_;
  size_t most_callers_ = 2048;
  std::list<Caller> callers_;
  Acceptor acceptor_;
};

}  // namespace xrun
