#pragma once

#include "common/os/process.hpp"

namespace xrun {

struct RankPlan {
  int rank = 0;
  ProcessSpec process;
  bool takes_input = false;
};

}  // namespace xrun
