#pragma once

#include "common/os/process.hpp"
#include "common/os/window_size.hpp"

namespace xrun {

// What a rank's stdout and stderr are to be.
struct OutputPlan {
  bool are_one = false;
  bool out_is_terminal = false;
  bool err_is_terminal = false;
  WindowSize window;
};

struct RankPlan {
  int rank = 0;
  ProcessSpec process;
  bool takes_input = false;
  std::optional<int> fork_server;  // none: it is spawned
  OutputPlan output;
};

}  // namespace xrun
