#pragma once

#include <cstddef>
#include <vector>

#include "agent/binding/topology.hpp"
#include "rendezvous/protocol/cpu_placement.hpp"

namespace xrun {

struct RankCpus {
  CpuList cpus;  // empty: not bound
  const char* why_unbound = "";
};

// Whether the answer depends on where the ranks' GPUs are.
bool follows_gpus(const CpuPlacement& placement);

// False where no rank would be bound, whatever the topology.
bool needs_topology(const CpuPlacement& placement, const CpuList& allowed,
                    const std::vector<CpuList>& near_gpus);

// `near_gpus` has, for each rank, the CPUs next to its GPUs, allowed or not; none if unknown.
std::vector<RankCpus> deal_cpus(const CpuPlacement& placement, const Topology& topology,
                                const std::vector<CpuList>& near_gpus);

// A group for each rank; neighbouring ranks share one when there are too few. An empty list means
// no binding.
std::vector<CpuList> bind_ranks(const std::vector<CpuList>& groups, size_t ranks);

// How many ranks can run at once, given the affinity mask and the cgroup's quota.
int usable_cpu_count();

}  // namespace xrun
