#include "launcher/plan/torchrun_plan.hpp"

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text/text.hpp"

namespace xrun {

Allocation this_host_alone(const Environment& environment) {
  const std::string name = host_name_in_scheduler(environment);
  return {{{name.empty() ? this_host_name() : name}}, "this machine"};
}

void fit_to_torchrun(Allocation& allocation, const TorchrunOptions& torchrun, int spares) {
  std::vector<Host>& hosts = allocation.hosts;
  if (const auto& nodes = torchrun.nodes) {
    if (std::ssize(hosts) < nodes->least) {
      refuse_input(
          "{} asked for, but {} has only {}; name the hosts with -H, or run xrun on each "
          "with --rdzv-endpoint HOST:PORT",
          count_of(nodes->least, "node"), allocation.source, count_of(std::ssize(hosts), "host"));
    }
    hosts.resize(std::min<size_t>(hosts.size(), nodes->most + spares));
  }
  if (!torchrun.ranks_per_node) return;
  for (Host& host : hosts) {
    host.slots = *torchrun.ranks_per_node;
    host.is_counted = true;
  }
}

Plan plan_own_node(Options options, const Environment& environment) {
  // These speak of the whole job.
  options.min_ranks = 0;
  options.membership = {};
  options.input_rank.reset();
  options.shown_ranks.reset();
  return make_plan(options, environment);
}

JoinRequest describe_own_node(const Plan& own, const Options& options) {
  const JoinOptions& join = options.torchrun.join.value();
  const Launch& launch = own.launch;
  return {.host = own.nodes.front().name,
          .node_rank = join.node_rank,
          .least_nodes = join.nodes.least,
          .most_nodes = join.nodes.most,
          .ranks = own.ranks.size(),
          .command = {.argv = launch.programs.front().argv,
                      .directory = launch.directory,
                      .umask = launch.umask,
                      .forced = launch.forced,
                      .cpus = launch.cpus,
                      .torchrun = launch.frameworks.torchrun,
                      .streams = launch.streams}};
}

std::string unique_node_name(const std::string& host, const std::set<std::string>& used) {
  std::string name = host;
  for (int use = 2; used.contains(name); ++use) name = fmt::format("{}_{}", use, host);
  return name;
}

Plan plan_for_members(Plan own, const Options& options, const std::vector<JoinRequest>& members) {
  const JoinOptions& join = options.torchrun.join.value();
  Plan plan = std::move(own);
  plan.allocation = {.source = "the xruns that meet at " + join.endpoint()};
  const int spares = options.membership.spare_nodes;
  // Nodes that are yet to come will be the spares of a job that has too few for that.
  const int nodes = std::max(static_cast<int>(members.size()) - spares,
                             join.nodes.least - (join.nodes.least == join.nodes.most ? spares : 0));
  std::set<std::string> names;
  int fewest_ranks = max_ranks;
  for (const JoinRequest& member : members) {
    const Host host{*names.insert(unique_node_name(member.host, names)).first, member.ranks};
    fewest_ranks = std::min(fewest_ranks, member.ranks);
    if (std::ssize(plan.commands) == nodes) {
      plan.spares.push_back({host, Route::joined, false, member.ranks, member.command});
    } else {
      plan.allocation.hosts.push_back(host);
      plan.commands.push_back(member.command);
    }
  }
  plan.nodes = plan.allocation.hosts;
  plan.ranks = place_ranks(plan.allocation, std::nullopt, {});
  plan.routes.resize(nodes, Route::joined);
  plan.is_here.resize(nodes, false);
  plan.may_grow = join.stays_open;

  Launch& launch = plan.launch;
  launch.rank_map = plan.ranks.blocks();
  launch.programs.front().ranks = plan.ranks.size();
  launch.input_rank = options.input_rank;
  launch.min_ranks = options.min_ranks;
  if (launch.min_ranks == 0 && (nodes > join.nodes.least || plan.may_grow))
    launch.min_ranks = join.nodes.least * fewest_ranks;
  if (launch.min_ranks == 0 && !plan.spares.empty()) launch.min_ranks = plan.ranks.size();
  check_rank_numbers(options, plan.ranks.size());
  return plan;
}

Plan foresee_members(const Plan& own, const Options& options) {
  const JoinRequest self = describe_own_node(own, options);
  std::vector<JoinRequest> members(self.least_nodes, {.ranks = self.ranks});
  for (size_t node = 0; node < members.size(); ++node) {
    members[node].host = fmt::format("(node {})", node);
  }
  const size_t own_node = self.node_rank.value_or(0);
  members.at(own_node).host = self.host;
  Plan plan = plan_for_members(own, options, members);
  if (own_node < plan.routes.size()) std::swap(plan.routes.front(), plan.routes[own_node]);
  return plan;
}

}  // namespace xrun
