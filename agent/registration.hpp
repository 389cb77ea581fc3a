#pragma once

#include <list>

#include "agent/frontends/frameworks/held_ports.hpp"
#include "agent/frontends/frameworks/name_check.hpp"
#include "common/os/environment.hpp"
#include "rendezvous/net/dialer.hpp"
#include "rendezvous/net/listener.hpp"
#include "rendezvous/tree/registrant.hpp"

namespace xrun {

// The sockets by which an agent finds its place in the tree. It makes the calls that a Registrant
// asks for, lets children in, and holds the ports that it is told to.
class Registration {
 public:
  struct Handlers {
    std::function<void(const Assignment&)> on_assigned;
    std::function<void(AgentId child, std::unique_ptr<Link>, const Frame& first)> on_child;
    std::function<void(std::unique_ptr<Link>)> on_parent;
    // The launcher has gone, or no longer wants this agent.
    Callback on_dismissed;
    // Some schedulers suspend only a job's first host, and leave the others to follow it.
    std::function<void(bool suspended)> on_parent_suspension;
  };

  // `input` is the stream that the ticket came on, unless the agent keeps that.
  Registration(const EventLoop& loop, const Ticket& ticket, Fd input,
               const Environment& environment, Handlers handlers);

  Registrant::Effects effects();
  // Throws, also from the loop, if the root cannot be reached. Later failures are reported to it.
  void begin(Registrant& registrant);

 private:
  int listen();
  void watch_lifeline();
  void announce(const Announcement& announcement);
  void take_answer(const Frame& frame);
  void call(const std::optional<Contact>& peer);
  void call_root(const Contact& root);
  void reached_root(const Dialer::Result& result);
  void hand_on(std::unique_ptr<Link> parent);
  void tell_of_silence(Duration silence);
  void prepare(const Assignment& assignment, const Registrant::OnPrepared& on_prepared);
  void admit_child(std::unique_ptr<Link>& link, const Frame& first);

  EventLoop loop_;
  const Ticket& ticket_;
  const Environment& environment_;
  Handlers handlers_;
  Registrant* registrant_ = nullptr;
  JobKey key_;
  std::optional<Contact> root_;
  bool has_reached_root_ = false;
  std::optional<Listener> listener_;
  std::optional<WatchedFd> lifeline_;
  std::unique_ptr<Link> local_root_;     // of an agent that the launcher has forked
  std::unique_ptr<SignedCall> inquiry_;  // while the root has yet to name a parent
  std::list<Dialer> dialers_;
  HeldPorts held_ports_;
  std::optional<NameCheck> name_check_;
  bool follows_suspension_;
  bool parent_is_suspended_ = false;
  bool parent_is_silent_ = false;
};

}  // namespace xrun
