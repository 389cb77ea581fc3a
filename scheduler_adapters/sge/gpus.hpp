// SGE grants GPUs in SGE_HGR_gpu and its like.
#pragma once

#include <vector>

#include "common/os/environment.hpp"

namespace xrun {

// "gpu1 gpu3" gives 1 and 3. Throws if an id names no device.
std::vector<std::string> read_sge_gpus(const Environment& environment);

// A plain consumable, such as "2.000000", tells how many but not which.
std::optional<int> read_sge_gpu_count(const Environment& environment);

}  // namespace xrun
