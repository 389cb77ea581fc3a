// Why Slurm is ending a job. Its signals do not say.
#pragma once

#include <optional>
#include <string>

#include "common/os/environment.hpp"

namespace xrun {

struct SchedulerEnding {
  std::string text;
  bool may_follow_from_lost_host = false;
};

// Blocks for up to 2.5 s. Nothing if the job goes on, or Slurm does not answer.
std::optional<SchedulerEnding> ask_why_slurm_ends_job(Environment environment);

// The same from what squeue has printed.
std::optional<SchedulerEnding> read_slurm_ending(std::string_view squeue_output,
                                                 const Environment& environment);

}  // namespace xrun
