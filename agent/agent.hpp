#pragma once

#include <list>

#include "agent/attempt.hpp"
#include "agent/health_check.hpp"
#include "agent/io/output_queue.hpp"
#include "agent/process/outside_signals.hpp"
#include "agent/registration.hpp"
#include "rendezvous/tree/busy_children.hpp"
#include "rendezvous/tree/child_links.hpp"
#include "rendezvous/tree/ending_batcher.hpp"

namespace xrun {

// One node of the tree: passes frames between its parent, its children and its own ranks.
class Agent {
 public:
  Agent(Ticket ticket, Fd input, Environment environment);

  // Returns when nothing that it started is left.
  void run();

 private:
  void take_assignment(const Assignment& assignment);
  void adopt_parent(std::unique_ptr<Link> parent);
  void lose_parent();
  void from_parent(const Frame& frame);
  void take_dismissal(const Frame& frame);
  void to_attempt(const Frame& frame);
  void from_member(const Frame& frame);
  void from_child(AgentId child, Frame frame);
  void launch(Launch message);
  void output_moved_on(int source, int64_t cost);
  void send_up(Frame frame);
  void send_output(Frame frame);
  void on_signal(int signal);
  void keep_lease();
  void leave();
  void await_member();
  void finish_if_done();

  EventLoop loop_;
  Ticket ticket_;
  Environment environment_;
  Assignment assignment_;
  std::list<SignalWatch> signals_;
  OutsideSignals outside_signals_;
  std::unique_ptr<Link> member_;  // the xrun that started this agent, if it is not the launcher
  Registration registration_;
  std::unique_ptr<Link> parent_;
  Timer batch_timer_{loop_};
  EndingBatcher uplink_;
  std::optional<ChildLinks> children_;
  BusyChildren busy_children_;
  OutputQueue output_queue_;
  OutputPump output_pump_;
  std::optional<Attempt> attempt_;  // none while it stands by
  HealthCheck health_check_;
  Timer lease_timer_{loop_};
  Timer member_timer_{loop_};
  std::vector<AgentId> stuck_;  // here or below
  // Of agents that are lost or signalled. A parent that is lost may not have passed it on.
  std::vector<Frame> news_of_agents_;
  std::optional<int> last_attempt_;
  bool may_restart_ = false;
  bool is_orphaned_ = false;  // since the last launch
  bool leaving_ = false;
  bool reported_done_ = false;
};

}  // namespace xrun
