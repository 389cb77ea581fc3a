#pragma once

#include "agent/process/rank_plan.hpp"
#include "common/gpu/node_gpus.hpp"
#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// What was given for one of the programs joined by ':'.
void apply_own_settings(const Program& program, ProcessSpec& process);

// The binding that may block, because it asks hwloc, NVML or a file server. `plans` are all of the
// node's, in order. Returns what the user should be told.
std::vector<std::string> finish_binding(const Launch& launch, const NodeAddress& node,
                                        const NodeGpus& gpus, std::vector<RankPlan>& plans);

}  // namespace xrun
