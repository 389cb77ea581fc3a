#pragma once

#include "common/os/process.hpp"
#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// For a job that was started with torchrun's flags. It comes before the frameworks' variables.
void follow_torchrun(const Launch& launch, const RankMap& map, int rank, ProcessSpec& process);

}  // namespace xrun
