// Open MPI's rank file, with lines such as "rank 0=node1 slot=1:0-2".
#pragma once

#include <string>
#include <vector>

#include "common/cpu/cpu_placement.hpp"
#include "scheduler_adapters/hosts/allocation.hpp"

namespace xrun {

struct RankFile {
  HostSequence hosts;
  std::vector<CpuChoice> cpus_of_rank;  // empty for one that is not bound
};

// The `known` hosts are those that "+n0" counts, and lend their users and ports to the file's.
RankFile read_rank_file(const std::string& path, const Allocation& known);

}  // namespace xrun
