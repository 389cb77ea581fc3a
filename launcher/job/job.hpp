#pragma once

#include "launcher/io/input_reader.hpp"
#include "launcher/io/input_replay.hpp"
#include "launcher/io/launcher_signals.hpp"
#include "launcher/job/driver.hpp"
#include "launcher/job/job_monitor.hpp"
#include "launcher/job/late_agents.hpp"
#include "launcher/job/scheduler_query.hpp"
#include "launcher/job/shutdown.hpp"
#include "launcher/job/supervisor.hpp"
#include "launcher/keyboard/keyboard.hpp"
#include "launcher/membership/recruiter.hpp"
#include "launcher/time_limit/time_limit.hpp"

namespace xrun {

// Joins the launcher's parts on the event loop, and takes one job through Startup, Supervisor and
// Shutdown.
class Job {
 public:
  // `members` are the other nodes' xruns, if each node has one.
  Job(const Options& options, const Plan& plan, const Environment& environment,
      Members* members = nullptr);

  // For a caller that wants xrun's messages itself, and not on stderr.
  void divert_messages(Console::OnMessage receiver) {
    console_.divert_messages(std::move(receiver));
  }
  // For an xrun that asks to join when the job has begun.
  void take_latecomer(JoinRequest request, std::unique_ptr<Link> link) {
    recruiter_.take_latecomer(std::move(request), std::move(link));
  }
  void serve_driver(Fd socket);
  // It is called before the members hear of the job's end.
  void on_closing(Callback callback) { on_closing_ = std::move(callback); }
  void say(const std::string& text) { console_.say(text); }
  // Returns the exit status. The process must then end without destroying the job, which
  // background threads may still refer to.
  int run();
  // The first signal that told xrun to end, or 0.
  int ending_signal() const { return signals_ ? signals_->ending_signal() : 0; }
  // By a signal or --timeout.
  bool was_hurried() const { return shutdown_.is_limited(); }
  // For after run().
  Timeline take_timeline() { return monitor_.finish(); }
  History take_history() { return monitor_.take_history(); }  // after that
  TimeLimit& time_limit() { return time_limit_; }

 private:
  enum class Phase { starting, running, shutting_down };

  JobState& state() { return supervisor_.state(); }
  const Plan& plan() const { return supervisor_.plan(); }

  Supervisor::Effects supervisor_effects(const Plan& first);
  TimeLimit::Handlers time_limit_handlers();
  Startup::Handlers startup_handlers();
  Recruiter::Handlers recruiter_handlers();
  Members::Handlers member_handlers();
  void launch(StartedAgents started);
  void take_orphan(AgentId agent, std::unique_ptr<Link> link);
  bool adopt(AgentId orphan);
  void let_go(AgentId agent, Removal why);
  void attempt_started();
  void check_start();
  void broadcast(const Frame& frame);
  void to_agent(const SpawnFrame& message);
  void resize();
  void broadcast_when_due(const Frame& frame);
  void from_child(AgentId child, Frame frame);
  void forward_input(std::string bytes);
  void end(int status, const Diagnostic& message, int signal = SIGTERM);
  void time_out();
  void interrupt(int signal, bool insisting);
  void shut_down();
  void wind_up_agents(Duration timeout, const Callback& on_done);

  EventLoop loop_;
  const Options& options_;
  Members* members_;
  const Plan& first_;
  Plan at_capacity_;
  Console console_;
  InputReader input_reader_;
  InputReplay input_;
  Keyboard keyboard_;
  ChildLinks children_;
  std::map<AgentId, std::unique_ptr<Link>> orphans_;  // that have called, and wait to be adopted
  AgentProcesses agents_;
  LateAgents late_agents_;
  SchedulerQuery scheduler_;
  Startup startup_;
  Supervisor supervisor_;
  JobMonitor monitor_;
  Recruiter recruiter_;
  Shutdown shutdown_;
  TimeLimit time_limit_;
  Callback on_closing_ = [] {};
  std::optional<LauncherSignals> signals_;
  std::optional<DriverLink> driver_;
  Timer timeout_{loop_};
  Phase phase_ = Phase::starting;
};

}  // namespace xrun
