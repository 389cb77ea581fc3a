#pragma once

#include "launcher/plan/layout.hpp"
#include "launcher/plan/options.hpp"
#include "rendezvous/protocol/wireup_messages.hpp"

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
  std::vector<NodeCommand> commands;  // by agent, if each node runs an xrun
  std::vector<std::string> remarks;   // for the user
  std::string remote_shell = "ssh";   // its name
  std::string agent_path;
  Launch launch;  // lacks only the nodes' addresses

  bool is_all_here() const;
  // "local", "ssh", "srun" ...
  std::string_view route_name(int node) const {
    return routes[node] == Route::ssh ? remote_shell : xrun::route_name(routes[node], *scheduler);
  }
  // "rank 2 on node2", "ranks 0-3,8 on node1, node3". The ranks ascend.
  std::string name_ranks(const std::vector<int>& some) const;
  std::string name_nodes(const std::vector<int>& some) const;
  std::string describe_loss(const AgentLost& lost) const;
};

Plan make_plan(const Options& options, const Environment& environment,
               const UnitSurvey& survey = nullptr);

// What -x gives the ranks, or else what is forwarded to them. Empty if neither has it.
std::string value_for_ranks(const Launch& launch, std::string_view name);

// Throws if --stdin or --min-np does not fit a job of that many ranks.
void check_rank_numbers(const Options& options, int ranks);

}  // namespace xrun
