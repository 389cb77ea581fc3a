#pragma once

#include "scheduler_adapters/start/starter.hpp"

namespace xrun {

// Starts the agents as the tasks of a step, or of a few. Blocks for a moment, to ask Slurm.
std::unique_ptr<Starter> make_srun_starter(const StartContext& context);

inline constexpr std::string_view advice_inside_step =
    "run xrun from the batch script or salloc's shell, not inside an srun step";

}  // namespace xrun
