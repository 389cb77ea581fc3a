#pragma once

#include "scheduler_adapters/start/starter.hpp"

namespace xrun {

// Starts the agents as the tasks of a step, or of a few. Blocks for a moment, to ask Slurm.
std::unique_ptr<Starter> make_srun_starter(const StartContext& context);

// Empty outside a step.
std::string advice_inside_step(const Environment& environment);

}  // namespace xrun
