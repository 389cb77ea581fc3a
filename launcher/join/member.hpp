#pragma once

#include "launcher/io/console.hpp"
#include "launcher/io/launcher_signals.hpp"
#include "launcher/join/meeting.hpp"
#include "launcher/keyboard/keyboard.hpp"

namespace xrun {

// An xrun that has joined another's job. It starts its node's agent, prints the output of that
// node's ranks, and exits with the job's status.
class Member {
 public:
  Member(const Options& options, const Plan& own_node, const Environment& environment,
         AsMember admission);

  // Returns the exit status. The process must then end without destroying this object.
  int run();
  // The first signal that told xrun to end, or 0.
  int ending_signal() const { return signals_.ending_signal(); }

 private:
  void start_agent(const std::string& path, const std::string& ticket);
  void from_agent(Frame frame);
  void resize();
  void pause_deadlines(const KeyboardWanted* cause);
  void to_agent(const Frame& frame);
  void to_launcher(const Frame& frame);
  void agent_ended(const std::string& how);
  void interrupt(int signal, bool insisting);
  void conclude(int status, const std::string& text);
  void await_agent();
  void finish_if_done();

  EventLoop loop_;
  const Options& options_;
  const Environment& environment_;
  StreamSetup streams_;
  Console console_;
  InputReader input_reader_;  // only for debuggers
  Keyboard keyboard_;
  DebuggerId cause_of_pause_;
  LauncherSignals signals_;
  std::unique_ptr<Link> launcher_;
  std::optional<SpawnedAgentProcess> agent_process_;
  std::optional<Link> agent_;
  bool agent_has_ended_ = false;
  std::optional<int> status_;
  int output_status_ = 0;  // of a write that failed
  Timer next_output_news_{loop_};
  Timer wait_for_outcome_{loop_};
  Timer wait_for_agent_{loop_};
  Timer limit_{loop_};
};

}  // namespace xrun
