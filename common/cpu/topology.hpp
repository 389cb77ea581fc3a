#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "common/cpu/cpu_placement.hpp"

struct hwloc_topology;

namespace xrun {

using CpuList = std::vector<int>;  // ascending

// Each unit is cut down to the allowed CPUs, and none is empty.
struct Topology {
  std::vector<CpuList> cores;
  std::vector<CpuList> sockets;
  std::vector<CpuList> numa_nodes;
  std::vector<CpuList> hwthreads;
  std::vector<CpuList> l1_caches;
  std::vector<CpuList> l2_caches;
  std::vector<CpuList> l3_caches;

  const std::vector<CpuList>& units(CpuUnit unit) const;
  Topology cut_down_to(const CpuList& cpus) const;
};

// This process's affinity mask.
CpuList allowed_cpus();

// The rest ask hwloc, which takes milliseconds.

Topology read_topology(const CpuList& allowed);

// The whole of another machine, if HWLOC_XMLFILE or HWLOC_SYNTHETIC describes one.
std::optional<Topology> described_topology();

using OwnedTopology = std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)>;
OwnedTopology load_topology();

}  // namespace xrun
