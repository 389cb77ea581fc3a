// The topology as PMIx describes it to ranks.
#pragma once

#include <string>
#include <vector>

#include "common/cpu/topology.hpp"

namespace xrun {

// For each list, the sockets, caches, cores, threads and NUMA nodes that it touches, as PMIx writes
// them: "SK0:L30:L20-1:L10-1:CR0-1:HT0-3:NM0". An empty list gets "". Asks hwloc.
std::vector<std::string> locality_strings(const std::vector<CpuList>& lists);

}  // namespace xrun
