#pragma once

#include "launcher/job/job_state.hpp"
#include "launcher/job/restarts.hpp"
#include "launcher/job/spawned_worlds.hpp"
#include "rendezvous/protocol/tree_shape.hpp"
#include "rendezvous/store/store_server.hpp"
#include "rendezvous/tree/busy_children.hpp"

namespace xrun {

// Runs a job's attempts one after another: sees each to its end, waits until no rank of it can be
// left, and starts the next if Restarts allows one. It owns no socket or clock.
class Supervisor {
 public:
  struct Effects {
    RootEffects root;  // without `after`
    // Makes an `after` whose pending calls are cancelled when its last copy is destroyed.
    std::function<RootEffects::After()> make_timers;
    std::function<void(int agent, const Frame&)> to_agent;
    std::function<bool()> has_links;
    // The agent has said, by another way than the tree, that it cannot reach its parent.
    std::function<bool(int agent)> is_cut_from_parent;
    // Calls back once no question to the scheduler is open.
    std::function<void(std::function<void()>)> when_scheduler_has_answered;
    std::function<void()> on_attempt_start;
    std::function<void()> on_attempt_end;
    std::function<void()> on_job_end;
    SpawnedWorlds::Effects spawns;
    // Agents that were started for a spawn have yet to end. They last for one attempt.
    std::function<bool()> has_late_agents = [] { return false; };
  };

  Supervisor(const Options& options, const Plan& plan, Effects effects);

  // The tree stands, and `launch` has the nodes' addresses.
  void start(const Launch& launch);
  // Throws ProtocolError for a frame that is not its business.
  void from_child(int child, const Frame& frame);
  void link_closed() { conclude_if_done(); }
  void to_node(int node, const Frame& frame) const;
  // Ends the job, and not only the attempt.
  void end(int status, const Diagnostic& message, int signal);

  // These two are the present attempt's, so no reference to them may be kept.
  JobState& state() { return attempt_->state; }
  const Plan& plan() const { return attempt_->plan; }

  std::vector<JobState*> spawned_states() { return attempt_->spawns->states(); }
  // Calls back unless another attempt has begun by then.
  void after(Duration delay, std::function<void()> action) const {
    attempt_->after(delay, std::move(action));
  }
  Restarts& restarts() { return restarts_; }
  bool is_busy(int child) const { return busy_children_.contains(child); }
  int status() const { return final_status_.value_or(attempt_->state.status()); }

 private:
  // All that the root keeps of one run of the ranks. None of it, not even a timer, sees the next.
  struct Attempt {
    Attempt(Plan own_plan, int children, const RootEffects& effects, StoreServer::ToNode to_node);

    Plan plan;  // without the hosts that were lost before it
    RootEffects::After after;
    std::shared_ptr<WorldFamily> family = std::make_shared<WorldFamily>();
    JobState state;
    StoreServer store;
    std::optional<SpawnedWorlds> spawns;
  };

  void prepare_attempt(Plan next);
  void start_attempt();
  void take_failure(JobState& world, const Frame& frame);
  void take_loss(int child, AgentLost lost);
  void await_lost_ranks(const AgentLost& lost);
  void take_signal_to_agent(const AgentSignalled& news);
  void delay_restart(Duration time);
  void ask_scheduler(const RootEffects::OnEnding& on_answer);
  void conclude_if_done();
  void conclude();

  const Options& options_;
  TreeShape tree_;
  std::vector<Host> idle_hosts_;
  Effects effects_;
  RootEffects::After job_timers_;
  std::optional<Attempt> attempt_;
  Restarts restarts_;
  BusyChildren busy_children_;
  bool running_ = false;
  int restart_delays_ = 0;
  std::optional<int> final_status_;
};

}  // namespace xrun
