// Fitting spawned ranks in beside those that already run on the node. A rank is bound by its slot,
// which in the job's first world is its local rank.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "agent/process/rank_plan.hpp"
#include "common/gpu/node_gpus.hpp"
#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// The lowest free ones, but first those whose GPUs no rank has.
std::vector<int> choose_slots(const Launch& launch, const NodeGpus& gpus, std::set<int> in_use,
                              int count);

// As finish_binding, for ranks in those slots. May block.
std::vector<std::string> bind_in_slots(const Launch& launch, const NodeAddress& node,
                                       const NodeGpus& gpus, const std::set<int>& in_use,
                                       const std::vector<int>& slots, std::vector<RankPlan>& plans);

// Finds the programs that are in a folder of the info key "path". May block.
void search_own_paths(const Launch& launch, std::vector<RankPlan>& plans);

}  // namespace xrun
