// A rank's stdin, stdout and stderr: pipes, or terminals where xrun's own output is one.
#pragma once

#include "agent/process/rank_plan.hpp"
#include "common/os/fd.hpp"
#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

void suit_variables_to_terminal(const StreamSetup& streams, Environment& environment);
OutputPlan plan_output(const Launch& launch, int rank, int local_rank, WindowSize window);

// The agent's ends.
struct RankPipes {
  struct Output {
    Fd fd;
    bool is_terminal = false;
  };

  Fd input;
  Output output;
  Output errors;           // no descriptor if the two are one
  int terminal_error = 0;  // why it has a pipe where a terminal was planned
};

// Both ends. The rank's are closed with this object.
class RankStreams {
 public:
  // Names the rank's ends in the plan's process. `null` is for one that takes no input.
  RankStreams(RankPlan& plan, const Fd& null);

  RankPipes take_pipes() { return std::move(pipes_); }

 private:
  Fd open_output(bool wants_terminal, WindowSize window, RankPipes::Output& ours);

  RankPipes pipes_;
  Fd input_;
  Fd output_;
  Fd errors_;
};

}  // namespace xrun
