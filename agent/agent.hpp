#pragma once

#include <list>

#include "agent/attempt.hpp"
#include "agent/health_check.hpp"
#include "agent/io/output_queue.hpp"
#include "agent/process/outside_signals.hpp"
#include "agent/registration.hpp"
#include "rendezvous/tree/child_links.hpp"
#include "rendezvous/tree/tree_node.hpp"

namespace xrun {

// Joins an agent's parts on the event loop: its links, its TreeNode, its ranks and their output.
class Agent {
 public:
  Agent(Ticket ticket, Fd input, Environment environment);

  // Returns when nothing that it started is left.
  void run();

 private:
  TreeNode::Effects tree_effects();
  void adopt_parent(std::unique_ptr<Link> parent);
  void lose_parent(const std::string& reason);
  void from_parent(const Frame& frame);
  void from_member(const Frame& frame);
  void from_child(AgentId child, Frame frame);
  void resize(const Frame& frame);
  void prepare_launch(Launch& message);
  Attempt& start_attempt(Launch message, int node, int children);
  void output_moved_on(int source, int64_t cost);
  void send_up(Frame frame) { tree_.send_up(std::move(frame)); }
  void send_output(Frame frame);
  void keep_lease();
  bool was_frozen() const;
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
  ChildLinks children_;
  TreeNode tree_;
  OutputQueue output_queue_;
  OutputPump output_pump_;
  Preloader preloader_{loop_, [this](Frame frame) { send_up(std::move(frame)); }};
  std::optional<Attempt> attempt_;  // none while it stands by
  HealthCheck health_check_;
  Timer lease_timer_{loop_};
  std::optional<Clock::time_point> last_renewal_;
  std::optional<Clock::time_point> earlier_renewal_;
  Timer orphan_timer_{loop_};
  Timer member_timer_{loop_};
  bool leaving_ = false;
};

}  // namespace xrun
