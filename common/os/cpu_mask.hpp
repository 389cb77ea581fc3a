#pragma once

#include <vector>

namespace xrun {

// The CPUs that this thread may use, ascending. On failure it is empty and errno says why.
std::vector<int> read_cpu_mask();

}  // namespace xrun
