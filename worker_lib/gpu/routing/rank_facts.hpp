#pragma once

#include <xrun/xrun.h>

#include <cstdint>
#include <tuple>
#include <vector>

#include "common/os/environment.hpp"

namespace xrun::worker {

// What ranks tell each other before they choose a GPU route.
struct RankFacts {
  // Who would have hidden other ranks' GPUs from this one, should they turn out to be hidden.
  enum class Binder : uint8_t { program, xrun_isolate, slurm, mig };

  std::string release = XRUN_VERSION;
  int node = 0;
  std::string host;
  std::string uuid;
  std::string bus_id;
  Binder binder = Binder::program;
  int driver_version = 0;
  int nccl_version = 0;
  std::string nccl_problem;  // why there is no version
  Environment settings;      // those of NCCL's and xrun's that bear on the choice

  // These are not sent with the rest.
  int job_rank = 0;
  std::vector<xrun_peer_access> peer_access;  // to each rank of the node, by local rank

  static auto fields(auto& m) {
    return std::tie(m.release, m.node, m.host, m.uuid, m.bus_id, m.binder, m.driver_version,
                    m.nccl_version, m.nccl_problem, m.settings);
  }
};

using AllFacts = std::vector<RankFacts>;  // by rank

// In ascending order.
std::vector<int> job_ranks_of(const AllFacts& facts, const std::vector<int>& ranks);
// "ranks 0-2,5 on node1, node2", with the job's numbers
std::string name_ranks(const AllFacts& facts, const std::vector<int>& ranks);
// The ranks of each node, in order.
std::vector<std::vector<int>> ranks_by_node(const AllFacts& facts);

}  // namespace xrun::worker
