// Beside CUDA_VISIBLE_DEVICES or in its place, LSF sets CUDA_VISIBLE_DEVICES1 and so on, one for
// each task.
#pragma once

#include <vector>

#include "common/os/environment.hpp"

namespace xrun {

// Those, CUDA_VISIBLE_DEVICES_ORIG, and the like for other vendors.
bool is_lsf_gpu_variable(std::string_view name);

// All that this host's tasks were given.
std::vector<std::string> read_lsf_gpus(const Environment& environment);

}  // namespace xrun
