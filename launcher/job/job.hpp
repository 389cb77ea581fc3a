#pragma once

#include "launcher/io/input_reader.hpp"
#include "launcher/io/input_replay.hpp"
#include "launcher/job/job_monitor.hpp"
#include "launcher/job/late_agents.hpp"
#include "launcher/job/launcher_signals.hpp"
#include "launcher/job/scheduler_query.hpp"
#include "launcher/job/shutdown.hpp"
#include "launcher/job/supervisor.hpp"
#include "launcher/startup/startup.hpp"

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
  // Returns the exit status. The process must then end without destroying the job, which
  // background threads may still refer to.
  int run();
  // The first signal that told xrun to end, or 0.
  int ending_signal() const { return signals_ ? signals_->ending_signal() : 0; }
  // By a signal or --timeout.
  bool was_hurried() const { return shutdown_.is_limited(); }
  // For after run().
  Timeline take_timeline() { return monitor_.finish(); }

 private:
  enum class Phase { starting, running, shutting_down };

  JobState& state() { return supervisor_.state(); }
  const Plan& plan() const { return supervisor_.plan(); }

  Supervisor::Effects supervisor_effects(const Plan& first);
  void launch(const Launch& message, std::vector<std::unique_ptr<Link>> links);
  void attempt_started();
  void check_start();
  void listen_to_members(const Plan& first);
  void broadcast(const Frame& frame);
  void from_child(int child, Frame frame);
  void forward_input(std::string bytes);
  void end(int status, const Diagnostic& message, int signal = SIGTERM);
  void time_out();
  void interrupt(int signal, bool insisting);
  void shut_down();

  EventLoop loop_;
  const Options& options_;
  Members* members_;
  TreeShape tree_;
  Console console_;
  InputReader input_reader_;
  InputReplay input_;
  ChildLinks children_;
  AgentProcesses agents_;
  LateAgents late_agents_;
  SchedulerQuery scheduler_;
  Startup startup_;
  JobMonitor monitor_;
  Supervisor supervisor_;
  Shutdown shutdown_;
  std::optional<LauncherSignals> signals_;
  Timer timeout_{loop_};
  Phase phase_ = Phase::starting;
};

}  // namespace xrun
