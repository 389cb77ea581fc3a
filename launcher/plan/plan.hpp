#pragma once

#include "launcher/plan/layout.hpp"
#include "launcher/plan/options.hpp"
#include "rendezvous/protocol/wireup_messages.hpp"

namespace xrun {

// A host whose agent stands by.
struct Spare {
  Host host;
  Route route = Route::local;
  bool is_here = false;
  int ranks = 0;  // that it could take over
  std::optional<NodeCommand> command;
};

// All that is decided before anybody is contacted.
struct Plan {
  const Scheduler* scheduler = Scheduler::none;
  Allocation allocation;  // without the spares
  RankMap ranks;
  // These three have an entry for each node, that is, each host with ranks.
  std::vector<Host> nodes;
  std::vector<Route> routes;
  std::vector<bool> is_here;
  std::vector<NodeCommand> commands;  // by node, if each runs an xrun
  std::vector<Spare> spares;
  bool may_grow = false;
  std::vector<std::string> remarks;  // for the user
  std::string remote_shell = "ssh";  // its name
  std::string agent_path;
  Launch launch;  // lacks only the nodes' addresses

  bool is_all_here() const;
  // "local", "ssh", "srun" ...
  std::string_view name_route(Route route) const {
    return route == Route::ssh ? remote_shell : xrun::route_name(route, *scheduler);
  }
  std::string_view route_name(int node) const { return name_route(routes[node]); }
  // "rank 2 on node2", "ranks 0-3,8 on node1, node3". The ranks ascend.
  std::string name_ranks(const std::vector<int>& some) const;
  std::string name_nodes(const std::vector<int>& some) const;
};

Diagnostic describe_loss(const Host& host, const AgentLost& lost);

Plan make_plan(const Options& options, const Environment& environment,
               const UnitSurvey& survey = nullptr);
// The same in two steps.
Allocation find_allocation(const Options& options, const Environment& environment);
Plan make_plan(Allocation allocation, const Options& options, const Environment& environment,
               const UnitSurvey& survey);

// What -x gives the ranks, or else what is forwarded to them. Empty if neither has it.
std::string value_for_ranks(const Launch& launch, std::string_view name);

// Throws if --stdin or --min-np does not fit a job of that many ranks.
void check_rank_numbers(const Options& options, int ranks);

}  // namespace xrun
