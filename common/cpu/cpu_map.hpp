// Which CPUs each of a node's ranks gets.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "common/cpu/topology.hpp"

namespace xrun {

struct RankCpus {
  CpuList cpus;  // empty: not bound
  const char* why_unbound = "";
};

// With that host's part of a rank file in `by_local_rank`, which is where the rest look for it.
CpuPlacement placement_on(const std::string& host, const CpuPlacement& placement);

// Whether even ranks that have no GPU are bound.
bool binds_without_gpus(const CpuPlacement& placement);

// Whether the answer depends on where the ranks' GPUs are.
bool follows_gpus(const CpuPlacement& placement);

// `near_gpus` has, for each rank, the CPUs next to its GPUs, allowed or not; none if unknown.
// Refuses what the node has no room for.
std::vector<RankCpus> deal_cpus(const CpuPlacement& placement, const Topology& topology,
                                const std::vector<CpuList>& near_gpus);

// A group for each rank; neighbouring ranks share one when there are too few. An empty list means
// no binding.
std::vector<CpuList> bind_ranks(const std::vector<CpuList>& groups, size_t ranks);

}  // namespace xrun
