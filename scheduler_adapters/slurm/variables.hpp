// Slurm's variables as the ranks get them.
#pragma once

#include "common/os/environment.hpp"
#include "common/rank_map.hpp"

namespace xrun {

// SLURM_MEM_PER_CPU, SLURM_GPUS_PER_NODE and their kin, which srun takes for its step's request.
// A job inherits them from the job that submitted it, so they may ask for what it does not hold,
// or contradict its own. A step that asks for nothing gets all, so they go to the ranks and not to
// the agents' srun.
bool is_slurm_resource_request(std::string_view name);

// It holds for the whole job but is hidden from the agents' srun, and so must be forwarded.
bool is_hidden_job_setting(std::string_view name, const Environment& environment);

// Frameworks that find Slurm's variables believe them, and the agent's describe one task a node.
void describe_ranks_as_step(const RankMap& map, int node, const std::vector<std::string>& hosts,
                            Environment& environment);

}  // namespace xrun
