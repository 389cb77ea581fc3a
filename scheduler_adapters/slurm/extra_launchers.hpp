// `srun -n8 xrun train` starts eight launchers, each of which would start the whole job.
#pragma once

#include "scheduler_adapters/interface/scheduler.hpp"

namespace xrun {

// Nothing outside a step of several tasks. Asks scontrol only if this process is itself a task.
std::optional<ExtraLaunchers> find_launchers_in_step(const Environment& environment);

}  // namespace xrun
