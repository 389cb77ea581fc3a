// `srun -n8 xrun train` starts eight launchers, each of which would start the whole job.
#pragma once

#include "common/os/environment.hpp"

namespace xrun {

struct ExtraLaunchers {
  bool must_end = false;
  std::optional<std::string> explanation;  // only one of the tasks has it
};

// Asks scontrol, and so may block, only if this process is itself one of a step's several tasks.
ExtraLaunchers check_for_extra_launchers(const Environment& environment);

}  // namespace xrun
