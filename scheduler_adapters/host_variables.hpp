#pragma once

#include "common/os/environment.hpp"

namespace xrun {

// SLURM_MEM_PER_CPU, SLURM_GPUS_PER_NODE and their kin, which srun takes for its step's request.
// A job inherits them from the job that submitted it, so they may ask for what it does not hold,
// or contradict its own. A step that asks for nothing gets all, so they go to the ranks and not to
// the agents' srun.
bool is_slurm_resource_request(std::string_view name);

// Without the variables that schedulers and sessions set for one host or one task. A rank gets
// those from its own node.
Environment without_host_variables(Environment environment);

}  // namespace xrun
