#pragma once

#include <vector>

#include "agent/binding/topology.hpp"
#include "common/cpu/cpu_map.hpp"

namespace xrun {

// False where no rank would be bound, whatever the topology.
bool needs_topology(const CpuPlacement& placement, const CpuList& allowed,
                    const std::vector<CpuList>& near_gpus);

// How many ranks can run at once, given the affinity mask and the cgroup's quota.
int usable_cpu_count();

}  // namespace xrun
