#pragma once

#include "common/os/process.hpp"

namespace xrun {

struct RankPlan {
  int rank = 0;
  ProcessSpec process;
  bool takes_input = false;
  std::optional<int> fork_server;  // none: it is spawned
};

}  // namespace xrun
