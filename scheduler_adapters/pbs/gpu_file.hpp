// Torque lists the GPUs of all hosts in PBS_GPUFILE, as lines such as "node2-gpu1".
#pragma once

#include <vector>

#include "common/os/environment.hpp"
#include "scheduler_adapters/hosts/host.hpp"

namespace xrun {

// The indexes for each host, ascending. Sites with other kinds of PBS put lines of their own in a
// file of that name, and those name nothing.
std::vector<std::vector<std::string>> read_torque_gpus(const std::vector<Host>& hosts,
                                                       const Environment& environment);

}  // namespace xrun
