#pragma once

#include "rendezvous/protocol/membership_messages.hpp"
#include "rendezvous/tree/batcher.hpp"
#include "rendezvous/tree/busy_children.hpp"
#include "rendezvous/tree/local_attempt.hpp"
#include "rendezvous/tree/registrant.hpp"

namespace xrun {

// An agent's place in the tree. It decides where each frame goes: to the parent, to children or to
// the node's own ranks. It owns no socket or clock.
class TreeNode {
 public:
  struct Effects {
    Registrant::Effects registration;
    std::function<void(Frame)> to_parent;
    std::function<void(const Frame&)> broadcast;
    std::function<void(AgentId, const Frame&)> send_toward;
    std::function<void(AgentId)> close_child;
    std::function<bool()> has_children;
    Batcher::StartTimer start_timer;

    // A parent listens, the first one or another.
    std::function<void()> on_linked;
    // For every attempt, with or without ranks here.
    std::function<void(Launch&)> on_launch;
    // The result replaces the last one, and lasts until then or until `check_health`.
    std::function<LocalAttempt&(Launch, int node, int children)> start_attempt;
    std::function<void(HealthQuery)> check_health;
    std::function<void(int signal)> signal_ranks;
    // It may be time for report_if_done().
    std::function<void()> on_progress;
    // Closes every link, and ends the ranks and the agent.
    std::function<void()> leave;
  };

  // The ticket must outlive it.
  TreeNode(const Ticket& ticket, Effects effects);
  TreeNode(const TreeNode&) = delete;
  TreeNode& operator=(const TreeNode&) = delete;

  Registrant& registrant() { return registrant_; }

  // The call that the registrant asked for has given a link.
  void parent_answered();
  void lose_parent(const std::string& reason);
  // And its own, with no grace period.
  void kill_ranks_below();
  // These two throw ProtocolError. The first frame on a child's link comes this way too.
  void from_parent(const Frame& frame);
  void from_child(AgentId child, Frame frame);
  void add_child(AgentId child) { busy_children_.add(child); }

  void send_up(Frame frame);
  // From the attempt, whose late news the root would take for the next one's.
  void from_ranks(const Frame& frame);
  // The agent has received it. A scheduler that ends a job signals agents and ranks alike.
  void take_signal(int signal);
  // For when no output waits here.
  void report_if_done();

 private:
  bool is_idle() const { return attempt_ == nullptr || reported_done_; }
  void to_parent(Frame frame) const;
  void begin_link();
  void take_assignments(Assignments message);
  void relay_wireup(Frame frame);
  void take_dismissal(const Frame& frame);
  void launch(Launch message);
  void to_attempt(const Frame& frame);
  bool is_worth_sending(const Frame& frame);

  TreeShape tree_;
  bool may_lose_agents_;
  Effects effects_;
  Registrant registrant_;
  Batcher uplink_;
  BusyChildren busy_children_;
  LocalAttempt* attempt_ = nullptr;  // none while it stands by

  // A parent that is lost may not have passed these on.
  std::vector<Frame> check_ins_;       // from below, until the root has them all
  std::vector<Frame> news_of_agents_;  // that are lost or signalled

  int reports_due_ = 0;         // from below
  std::vector<AgentId> stuck_;  // here or below
  std::optional<int> last_attempt_;
  bool may_restart_ = false;
  bool is_linked_ = false;
  bool awaits_adoption_ = false;
  bool is_orphaned_ = false;  // since the last launch or assignment
  bool reported_done_ = false;
};

}  // namespace xrun
