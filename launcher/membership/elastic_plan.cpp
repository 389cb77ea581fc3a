#include "launcher/membership/elastic_plan.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "launcher/membership/host_discovery.hpp"
#include "launcher/plan/host_routes.hpp"
#include "launcher/plan/slots.hpp"

namespace xrun {
namespace {

int usable_slots(const Host& host, const Options& options) {
  const PlacementRules& rules = options.placement;
  const int own = host.is_counted || rules.default_slots == 0 ? host.slots : rules.default_slots;
  const int slots = options.torchrun.ranks_per_node.value_or(rules.per_node.value_or(own));
  return std::min(slots, options.membership.most_ranks());
}

int64_t count_usable_slots(const std::vector<Host>& hosts, const Options& options) {
  return count_slots(with_usable_slots(hosts, options));
}

int least_ranks(const Options& options) {
  return options.min_ranks > 0 ? options.min_ranks : std::max(options.programs.front().ranks, 1);
}

std::vector<Host> take_spares(Allocation& allocation, const Options& options) {
  std::vector<Host>& hosts = allocation.hosts;
  const int wanted = options.membership.spare_nodes;
  const bool is_discovered = options.membership.discovery_script.has_value();
  if (!is_discovered && wanted >= std::ssize(hosts)) {
    refuse_input("--spare-nodes {} leaves no host for the ranks, since {} has only {}", wanted,
                 allocation.source, count_of(std::ssize(hosts), "host"));
  }
  std::vector<Host> spares;
  int64_t slots = count_usable_slots(hosts, options);
  while (std::ssize(spares) < wanted) {
    slots -= usable_slots(hosts.back(), options);
    if (is_discovered && slots < least_ranks(options)) break;  // more may be listed later
    spares.insert(spares.begin(), hosts.back());
    hosts.pop_back();
  }
  return spares;
}

// A spare that is as large as the other hosts can do what they do, however their slots stretched.
int ranks_of_spare(const Host& spare, int largest_slots, const Plan& plan, const Options& options) {
  int least = max_ranks;
  int most = 0;
  for (int node = 0; node < plan.ranks.nodes(); ++node) {
    least = std::min(least, plan.ranks.local_size(node));
    most = std::max(most, plan.ranks.local_size(node));
  }
  const bool stretches = spare.slots >= largest_slots || !spare.is_counted ||
                         options.placement.oversubscribe || options.placement.wrap;
  const int ranks = stretches ? most : std::min(spare.slots, most);
  if (plan.may_grow) return std::max(ranks, usable_slots(spare, options));
  if (ranks >= least) return ranks;
  refuse_input("the spare {} has {}, but each other host runs at least {}", spare.name,
               count_of(spare.slots, "slot"), count_of(least, "rank"));
}

void add_spares(const std::vector<Host>& hosts, int largest_slots, const Options& options,
                const Environment& environment, Plan& plan) {
  // Together, since a job's only host may get another route than one of several.
  std::vector<Host> all = plan.nodes;
  all.insert(all.end(), hosts.begin(), hosts.end());
  const HostRoutes choice = route_hosts(all, options, environment);
  for (size_t i = 0; i < all.size(); ++i) {
    if (i < plan.nodes.size()) {
      plan.routes[i] = choice.routes[i];
    } else {
      plan.spares.push_back({all[i], choice.routes[i], choice.is_here[i],
                             ranks_of_spare(all[i], largest_slots, plan, options)});
    }
  }
}

}  // namespace

std::vector<Host> with_usable_slots(std::vector<Host> hosts, const Options& options) {
  for (Host& host : hosts) {
    host.slots = usable_slots(host, options);
    host.is_counted = true;
  }
  return hosts;
}

Plan make_elastic_plan(const Options& options, const Environment& environment,
                       const UnitSurvey& survey) {
  const MembershipOptions& membership = options.membership;
  if (membership.spare_nodes == 0 && !membership.may_grow())
    return make_plan(options, environment, survey);

  Allocation allocation = membership.discovery_script
                              ? await_first_hosts(options, environment, least_ranks(options))
                              : find_allocation(options, environment);
  const int largest_slots = std::ranges::max(allocation.hosts, {}, &Host::slots).slots;
  const std::vector<Host> spares = take_spares(allocation, options);
  Options settled = options;
  if (membership.discovery_script) settled.hosts = allocation;
  if (membership.may_grow()) {
    int& ranks = settled.programs.front().ranks;
    const int64_t fitting = count_usable_slots(allocation.hosts, options);
    // Too many for a fixed list is an error to be told, or a reason to stretch its slots.
    const int64_t wanted =
        membership.discovery_script ? fitting : std::max<int64_t>(fitting, ranks);
    ranks = static_cast<int>(std::min<int64_t>(wanted, membership.most_ranks()));
    settled.min_ranks = least_ranks(options);
  }
  Plan plan = make_plan(std::move(allocation), settled, environment, survey);
  if (!plan.launch.is_elastic()) plan.launch.min_ranks = plan.ranks.size();
  plan.may_grow = membership.may_grow();
  plan.launch.frameworks.torchrun.log_folder.clear();  // other hosts may not have it
  if (!spares.empty()) add_spares(spares, largest_slots, options, environment, plan);
  return plan;
}

Plan plan_at_capacity(const Plan& plan, const Options& options) {
  Plan full = plan;
  if (plan.spares.empty() && !plan.may_grow) return full;
  std::vector<int> node_of_rank;
  node_of_rank.reserve(plan.ranks.size());
  for (int rank = 0; rank < plan.ranks.size(); ++rank)
    node_of_rank.push_back(plan.ranks.node_of(rank));
  for (int node = 0; node < plan.ranks.nodes() && plan.may_grow && plan.commands.empty(); ++node) {
    const int unused = usable_slots(plan.nodes[node], options) - plan.ranks.local_size(node);
    node_of_rank.insert(node_of_rank.end(), std::max(unused, 0), node);
  }
  for (const Spare& spare : plan.spares) {
    node_of_rank.insert(node_of_rank.end(), spare.ranks, static_cast<int>(full.nodes.size()));
    full.nodes.push_back(spare.host);
    full.routes.push_back(spare.route);
    full.is_here.push_back(spare.is_here);
    if (spare.command) full.commands.push_back(*spare.command);
  }
  full.ranks = RankMap(std::move(node_of_rank));
  full.spares.clear();
  return full;
}

}  // namespace xrun
