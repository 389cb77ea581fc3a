// `mpirun -n 8 xrun train` starts eight launchers, each of which would start the whole job.
#pragma once

#include "scheduler_adapters/interface/scheduler.hpp"

namespace xrun {

// May block, but only if this process is itself one of a scheduler's several tasks.
ExtraLaunchers check_for_extra_launchers(const Environment& environment);

}  // namespace xrun
