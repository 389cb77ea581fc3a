#pragma once

#include <list>

#include "agent/frontends/frameworks/held_ports.hpp"
#include "agent/frontends/frameworks/name_check.hpp"
#include "common/error.hpp"
#include "common/os/environment.hpp"
#include "rendezvous/net/dialer.hpp"
#include "rendezvous/net/listener.hpp"

namespace xrun {

// Takes an agent from its ticket to its place in the tree: checks in with the root, probes the
// nodes and holds the ports that it is told to, attaches to its parent and lets its children
// attach.
class Registration {
 public:
  struct Handlers {
    std::function<void(const Assignment&)> on_assigned;
    std::function<void(AgentId child, std::unique_ptr<Link>)> on_child;
    std::function<void(std::unique_ptr<Link>)> on_parent;
    // The launcher has gone, or no longer wants this agent.
    Callback on_dismissed;
    // Some schedulers suspend only a job's first host, and leave the others to follow it.
    std::function<void(bool suspended)> on_parent_suspension;
  };

  // `input` is the stream that the ticket came on, unless the agent keeps that. Throws, also from
  // the loop, if the root cannot be reached; later failures are reported to the root.
  Registration(const EventLoop& loop, const Ticket& ticket, Fd input,
               const Environment& environment, Handlers handlers);

  // For an agent that has lost its parent. The root's link goes to `on_parent`, unless the agent is
  // dismissed.
  void call_adopter();
  // Somebody would take it in if its parent were lost.
  bool has_adopter() const { return assignment_ && assignment_->adopter; }

 private:
  void watch_lifeline();
  void check_in(std::unique_ptr<Link> root);
  void take_assignment(Assignment assignment);
  void attach(std::unique_ptr<Link> parent);
  void dial(const Contact& peer, Dialer::Goal goal, const Dialer::OnDone& on_success);
  void finish_step();
  void watch_parent(Link& parent);
  void tell_of_silence(Duration silence);
  void admit_child(std::unique_ptr<Link>& link, const Frame& first);
  void report(const Diagnostic& message);

  EventLoop loop_;
  const Ticket& ticket_;
  Handlers handlers_;
  JobKey key_;
  CheckIn check_in_;
  std::optional<Listener> listener_;
  std::optional<WatchedFd> lifeline_;
  std::list<Dialer> dialers_;
  std::unique_ptr<Link> root_;
  std::unique_ptr<Link> parent_;
  std::optional<Assignment> assignment_;
  HeldPorts held_ports_;
  std::optional<NameCheck> name_check_;
  ProbeReport probe_report_;
  size_t steps_left_ = 0;
  bool follows_suspension_;
  bool parent_is_suspended_ = false;
  bool parent_is_silent_ = false;
};

}  // namespace xrun
