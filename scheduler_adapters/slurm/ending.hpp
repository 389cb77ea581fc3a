// Why Slurm is ending a job. Its signals do not say.
#pragma once

#include <optional>
#include <string>

#include "scheduler_adapters/interface/scheduler.hpp"

namespace xrun {

// Blocks for up to 2.5 s. Nothing if the job goes on, or Slurm does not answer.
std::optional<SchedulerEnding> ask_why_slurm_ends_job(const Environment& environment);

// The same from what squeue has printed.
std::optional<SchedulerEnding> read_slurm_ending(std::string_view squeue_output,
                                                 const Environment& environment);

}  // namespace xrun
