#pragma once

#include "common/gpu/node_gpus.hpp"
#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// The tokens of a rank's own GPUs.
std::vector<std::string> gpus_of_rank(const Launch& launch, const NodeGpus& gpus, int local_rank);

// Sets the variables that say which GPUs a rank sees, and which are its own.
void bind_gpus(const Launch& launch, const NodeGpus& gpus, int local_rank,
               Environment& environment);

}  // namespace xrun
