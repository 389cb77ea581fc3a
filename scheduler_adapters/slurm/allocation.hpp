// What Slurm's variables say about the job, and about the step that we may be part of.
// Both functions refuse a malformed node list, as read_scheduler_allocation does.
#pragma once

#include <string>
#include <vector>

#include "common/os/environment.hpp"

namespace xrun {

// True in a task that srun started in this job. The batch step, the extern step and salloc's
// interactive step do not count, nor does the step from which this job was submitted.
bool inside_slurm_step(const Environment& environment);

struct SlurmComponent {
  std::string job_id;  // empty if its variable is not set
  std::vector<std::string> nodes;
};

// The whole job's components in het-group order, whatever step we are in: one for an ordinary
// job, and none outside an allocation.
std::vector<SlurmComponent> slurm_components(const Environment& environment);

}  // namespace xrun
