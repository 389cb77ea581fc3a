#pragma once

#include <list>

#include "launcher/io/console.hpp"
#include "launcher/io/input_reader.hpp"
#include "launcher/io/input_replay.hpp"
#include "launcher/job/attempt.hpp"
#include "launcher/job/job_monitor.hpp"
#include "launcher/job/restarts.hpp"
#include "launcher/job/scheduler_query.hpp"
#include "launcher/job/startup.hpp"
#include "rendezvous/tree/busy_children.hpp"
#include "rendezvous/tree/child_links.hpp"

namespace xrun {

// Drives one job on the event loop: start-up, the root of the tree, signals, restarts, and
// winding up.
class Job {
 public:
  Job(const Options& options, const Plan& plan, const Environment& environment);

  // Returns the exit status. The process must then end without destroying the job, which
  // background threads may still refer to.
  int run();
  // The first signal that told xrun to end, or 0.
  int ending_signal() const { return ending_signal_; }
  // By a signal or --timeout.
  bool was_hurried() const { return flush_timeout_.has_value(); }
  // For after run().
  Timeline take_timeline() { return monitor_.finish(); }

 private:
  enum class Phase { starting, running, winding_up };

  // These two are the present attempt's, so no reference to them may be kept.
  JobState& state() { return attempt_->state; }
  const Plan& plan() const { return attempt_->plan; }

  void watch_signals();
  void prepare_attempt(Plan next);
  void launch(const Launch& message, std::vector<std::unique_ptr<Link>> links);
  void start_ranks();
  void from_child(int child, Frame frame);
  void to_node(int node, const Frame& frame);
  void take_failure(const Frame& frame);
  void take_loss(int child, AgentLost lost);
  void await_lost_ranks(const AgentLost& lost);
  void take_signal_to_agent(const AgentSignalled& news);
  void hold_restart(Duration time);
  void check_start();
  void forward_input(std::string bytes);
  void conclude_if_done();
  void conclude();
  void ask_scheduler(const RootEffects::OnEnding& on_answer);
  // Ends the job, and not only the attempt.
  void end(int status, const std::string& text, int signal = SIGTERM);
  void time_out();
  void interrupt(int signal);
  void suspend();
  void hurry(Duration timeout);
  void wind_up();
  void after(Duration delay, Callback callback) { timers_.after(delay, std::move(callback)); }

  EventLoop loop_;
  const Options& options_;
  TreeShape tree_;
  Console console_;
  InputReader input_reader_;
  InputReplay input_;
  std::optional<RootAttempt> attempt_;
  Restarts restarts_;
  ChildLinks children_;
  BusyChildren busy_children_;
  AgentProcesses agents_;
  Startup startup_;
  JobMonitor monitor_;
  std::list<SignalWatch> signals_;
  TimerSet timers_;
  SchedulerQuery scheduler_;
  int restart_holds_ = 0;
  Timer giving_up_;
  std::optional<Duration> flush_timeout_;
  Phase phase_ = Phase::starting;
  std::optional<int> final_status_;
  int ending_signal_ = 0;
};

}  // namespace xrun
