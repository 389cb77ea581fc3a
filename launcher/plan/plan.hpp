#pragma once

#include "launcher/plan/options.hpp"

namespace xrun {

// All that is decided before anybody is contacted.
struct Plan {
  const Scheduler* scheduler = Scheduler::none;
  Allocation allocation;
  RankMap ranks;
  // These three have an entry for each node, that is, each host with ranks.
  std::vector<Host> nodes;
  std::vector<Route> routes;
  std::vector<bool> is_here;
  std::vector<std::string> remarks;  // for the user
  std::string agent_path;
  Launch launch;  // lacks only the nodes' addresses

  // "local", "ssh", "srun" ...
  std::string_view route_name(int node) const { return xrun::route_name(routes[node], *scheduler); }
  // "rank 2 on node2", "ranks 0-3,8 on node1, node3". The ranks ascend.
  std::string name_ranks(const std::vector<int>& some) const;
  std::string name_nodes(const std::vector<int>& some) const;
  std::string describe_loss(const AgentLost& lost) const;
};

Plan make_plan(const Options& options, const Environment& environment);

}  // namespace xrun
