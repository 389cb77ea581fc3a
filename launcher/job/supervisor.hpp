#pragma once

#include "launcher/job/job_state.hpp"
#include "launcher/job/spawned_worlds.hpp"
#include "launcher/membership/turnover.hpp"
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
    std::function<void(AgentId, const Frame&)> to_agent;
    std::function<bool()> has_links;
    // The agent has said, by another way than the tree, that it cannot reach its parent.
    std::function<bool(AgentId)> is_cut_from_parent;
    // Calls back once no question to the scheduler is open.
    std::function<void(std::function<void()>)> when_scheduler_has_answered;
    std::function<void()> on_attempt_start;
    std::function<void()> on_attempt_end;
    std::function<void()> on_job_end;
    SpawnedWorlds::Effects spawns;
    // Agents that were started for a spawn have yet to end. They last for one attempt.
    std::function<bool()> has_late_agents = [] { return false; };
    // As in Turnover.
    std::function<bool(AgentId)> adopt = [](AgentId) { return false; };
    std::function<void(AgentId, Removal)> on_gone = [](auto...) {};
  };

  // `at_capacity` is the plan by which the first agents are started.
  Supervisor(const Options& options, const Plan& plan, const Plan& at_capacity, Effects effects);

  // For nodes that fail during start-up. If the job can do without them, they are left out.
  bool go_without(const std::vector<int>& nodes, const Diagnostic& fault);
  // The tree stands. Of the links, only the agents matter here.
  void start(const StartedAgents& started);
  // Throws ProtocolError for a frame that is not its business.
  void from_child(AgentId child, const Frame& frame);
  void link_closed() { proceed(); }
  void orphan_called(AgentId agent);
  // These are the root's children, and in the roster as spares.
  void agents_arrived(const std::vector<AgentId>& agents);
  // The job is to do without that agent, through no fault of its host.
  void withdraw(AgentId agent, const std::string& why);
  void to_node(int node, const Frame& frame) const;
  // Ends the job, and not only the attempt.
  void end(int status, const Diagnostic& message, int signal);
  // No attempt will follow this one. An empty reason goes without saying.
  void rule_out_restart(const std::string& reason);

  // These two are the present attempt's, so no reference to them may be kept.
  JobState& state() { return attempt_->state; }
  const Plan& plan() const { return attempt_->plan; }

  std::vector<JobState*> spawned_states() { return attempt_->spawns->states(); }
  // Calls back unless another attempt has begun by then.
  void after(Duration delay, std::function<void()> action) const {
    attempt_->after(delay, std::move(action));
  }
  Roster& roster() { return roster_; }
  Restarts& restarts() { return restarts_; }
  bool is_between_attempts() const { return phase_ == Phase::between_attempts; }
  bool awaits_restart() const {
    return !restarts_.is_ruled_out() && (is_between_attempts() || restarts_.is_planned());
  }
  // Neither lost, nor known to have finished the attempt.
  bool is_busy(int node) const;
  bool deadlines_are_paused() const { return effects_.root.is_paused(); }
  int status() const { return final_status_.value_or(attempt_->state.status()); }
  // Why the job ends, where the last attempt's reason was only a change of hosts.
  std::string reason() const { return final_reason_.value_or(attempt_->state.reason()); }
  // What the next attempt waits for. Empty unless the job is between attempts.
  std::string current_wait() const;

 private:
  enum class Phase { starting, between_attempts, running, concluding, over };

  // All that the root keeps of one run of the ranks. None of it, not even a timer, sees the next.
  struct Attempt {
    Attempt(Plan own_plan, int children, const RootEffects& effects, StoreServer::ToNode to_node);

    Plan plan;
    RootEffects::After after;
    std::shared_ptr<WorldFamily> family = std::make_shared<WorldFamily>();
    JobState state;
    StoreServer store;
    std::optional<SpawnedWorlds> spawns;
    bool has_lasted = false;
    bool is_about_to_change = false;
    bool awaits_hosts = false;
  };

  Turnover::Effects turnover_effects();
  void prepare_attempt(Plan next);
  void start_attempt(const Lineup& lineup);
  void take_failure(JobState& world, const Frame& frame);
  bool had_work(AgentId agent, std::optional<int> finished_attempt) const;
  void take_loss(AgentId child, AgentLost lost);
  void await_lost_ranks(const AgentLost& lost);
  void take_signal_to_agent(const AgentSignalled& news);
  void take_done(AgentId child, const AttemptDone& done);
  void delay_restart(Duration time);
  void ask_scheduler(const RootEffects::OnEnding& on_answer);
  void proceed();
  void consider_change();
  void restart_for_change();
  void conclude_if_done();
  void conclude();
  void prepare_next();
  bool has_checked_hosts();
  void await_hosts(const Restarts::Verdict& verdict);
  void finish(int status, const std::string& text);

  const Options& options_;
  Plan first_;
  std::vector<Host> idle_hosts_;
  Effects effects_;
  RootEffects::After job_timers_;
  std::optional<Attempt> attempt_;
  Roster roster_;
  Restarts restarts_;
  Turnover turnover_;
  BusyChildren busy_children_;
  Phase phase_ = Phase::starting;
  bool has_gpus_ = false;
  int restart_delays_ = 0;
  std::optional<int> final_status_;
  std::optional<std::string> final_reason_;
};

}  // namespace xrun
