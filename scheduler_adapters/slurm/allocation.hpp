// What Slurm's variables say about the job, and about the step that we may be part of.
// Those that read a node list refuse a malformed one.
#pragma once

#include <string>
#include <vector>

#include "scheduler_adapters/hosts/host.hpp"
#include "scheduler_adapters/interface/variable.hpp"

namespace xrun {

bool has_slurm_allocation(const Environment& environment);

// The job's hosts, or in a step only the step's.
struct SlurmAllocation {
  std::vector<Host> hosts;
  Variable job_id;
  bool is_step = false;
};

SlurmAllocation read_slurm_allocation(const Environment& environment);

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
