#pragma once

#include <optional>
#include <vector>

#include "common/os/environment.hpp"
#include "scheduler_adapters/start/agent_process.hpp"
#include "scheduler_adapters/start/child_watch.hpp"

namespace xrun {

struct StartCommand {
  std::string name;
  std::vector<std::string> argv;
  Environment environment;
  // Sent by cancel(); 0 for programs that must be left to end by themselves.
  int cancel_signal = 0;
  // abandon() kills it even though it has no cancel signal.
  bool killed_as_last_resort = false;
  bool dies_with_launcher = false;
  // Its stdout is a pipe, for whoever takes that. Stdin's socket would not do: ssh makes its stdout
  // non-blocking, which would break a `cat` that reads stdin beside it.
  bool keeps_output = false;
  // Tells from its stderr that an agent has failed, though the program lives on for the others.
  std::function<bool(const std::string& last_words)> reports_failure;
  // Hears its stderr as it comes.
  std::function<void(std::string_view bytes)> on_errors;
  // Knows the words that only this program uses.
  StderrTail::CauseIn cause_in;
};

// For a command that a scheduler counts among the job's processes. SIGUSR1 and SIGUSR2, which may
// be sent to all of those for the ranks' sake, then do not end it.
std::vector<std::string> ignoring_user_signals(std::vector<std::string> argv);

// Runs a program away from the terminal, so that it can neither prompt nor see Ctrl-C. Its stdin
// is a socket that carries the ticket and stays open. Its stdout is discarded, as a rule.
class SpawnedAgentProcess : public AgentProcess {
 public:
  // `ticket` must fit a socket buffer. A program that cannot be run is reported through `on_end`.
  SpawnedAgentProcess(const EventLoop& loop, StartCommand command, const std::string& ticket,
                      OnEnd on_end, OnEnd on_agent_failure = {});

  std::string name() const override { return command_.name; }
  std::string last_words() const override { return stderr_.last_lines(); }
  Cause cause() const override;
  void cancel() override;
  void abandon() override;

  // Our end of the program's stdin, which cancel() then leaves alone.
  Fd take_input() { return std::move(input_); }
  Fd take_output() { return std::move(output_); }
  std::optional<int> exit_code() const { return exit_code_; }
  // After its end: whether it exited with that code, and nobody had read all of the ticket.
  bool exited_without_ticket(int code) const;

 private:
  void start(const EventLoop& loop, const std::string& ticket);
  bool read_errors();
  void watch_errors();
  void take_end(int wait_status);

  StartCommand command_;
  OnEnd on_end_;
  OnEnd on_agent_failure_;
  ChildWatch child_;
  Timer deferred_;
  Fd input_;
  Fd output_;
  std::optional<WatchedFd> errors_;
  StderrTail stderr_;
  std::optional<int> exit_code_;
  bool could_not_run_ = false;
};

}  // namespace xrun
