// What Slurm's variables say about the job, and about the step that we may be part of.
#pragma once

#include <string>
#include <vector>

#include "common/environment.hpp"
#include "scheduler_adapters/allocation/allocation.hpp"

namespace xrun {

bool has_slurm_allocation(const Environment& environment);

// The step's nodes and tasks when inside one, and otherwise the whole job's.
Allocation read_slurm_allocation(const Environment& environment);

// True in a task started by srun. The batch, extern and salloc's interactive steps do not count.
bool inside_slurm_step(const Environment& environment);

struct SlurmComponent {
  std::string job_id;
  std::vector<std::string> nodes;
};

// The whole job's components in het-group order, whatever step we are in: one for an ordinary
// job, and none outside an allocation.
std::vector<SlurmComponent> slurm_components(const Environment& environment);

}  // namespace xrun
