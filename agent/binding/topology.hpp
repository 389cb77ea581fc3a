#pragma once

#include <string>
#include <vector>

namespace xrun {

using CpuList = std::vector<int>;  // ascending

// Each unit is cut down to the allowed CPUs, and none is empty.
struct Topology {
  std::vector<CpuList> cores;
  std::vector<CpuList> sockets;
  std::vector<CpuList> numa_nodes;
};

// This process's affinity mask.
CpuList allowed_cpus();

// Asks hwloc, which takes milliseconds.
Topology read_topology(const CpuList& allowed);

// For each list, the sockets, caches, cores, threads and NUMA nodes that it touches, as PMIx writes
// them: "SK0:L30:L20-1:L10-1:CR0-1:HT0-3:NM0". An empty list gets "". Asks hwloc too.
std::vector<std::string> locality_strings(const std::vector<CpuList>& lists);

}  // namespace xrun
