#include "launcher/plan/dry_run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/cpu/cpu_map.hpp"
#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

std::vector<int> ranks_on_host(const Plan& plan, size_t host) {
  if (host >= plan.nodes.size()) return {};
  const std::span<const int> ranks = plan.ranks.ranks_on(static_cast<int>(host));
  return {ranks.begin(), ranks.end()};
}

struct NodeCpus {
  std::vector<std::string> by_local_rank;  // none if they cannot be told; "" if not bound
  std::string refusal;
};

// Lists of the system's numbers mean the same on any node that has those CPUs.
std::optional<Topology> stand_in_for(const CpuPlacement& placement) {
  if (placement.numbering != CpuNumbering::system || placement.by_local_rank.empty()) return {};
  int highest = 0;
  for (const CpuChoice& choice : placement.by_local_rank) {
    for (const CpuRange& range : choice) {
      if (range.socket != CpuRange::every || range.last == CpuRange::every) return {};
      highest = std::max(highest, range.last);
    }
  }
  Topology topology;
  for (int cpu = 0; cpu <= highest; ++cpu) topology.hwthreads.push_back({cpu});
  return topology;
}

// As if the ranks had no GPUs, which only their agents find.
std::vector<NodeCpus> foresee_cpus(const Plan& plan) {
  std::vector<NodeCpus> nodes(plan.nodes.size());
  CpuPlacement shared = plan.launch.cpus;
  std::map<std::string, std::vector<CpuChoice>> by_host;
  for (HostCpus& own : std::exchange(shared.by_host, {}))
    by_host[own.host] = std::move(own.by_local_rank);
  if (!binds_without_gpus(shared) && by_host.empty()) return nodes;

  const std::optional<Topology> described = described_topology();
  for (int node = 0; node < std::ssize(nodes); ++node) {
    CpuPlacement placement = shared;
    if (const auto own = by_host.find(plan.nodes[node].name); own != by_host.end())
      placement.by_local_rank = own->second;
    if (!binds_without_gpus(placement)) continue;
    try {
      const std::optional<Topology> topology = described ? described
                                               : plan.routes[node] == Route::local
                                                   ? read_topology(allowed_cpus())
                                                   : stand_in_for(placement);
      if (!topology) continue;
      const std::vector<CpuList> no_gpus(plan.ranks.local_size(node));
      for (const RankCpus& rank : deal_cpus(placement, *topology, no_gpus)) {
        nodes[node].by_local_rank.push_back(fold_numbers(rank.cpus));
      }
    } catch (const Error& error) {
      nodes[node].refusal = error.what();
    }
  }
  return nodes;
}

std::string cpu_map_as_text(const Plan& plan, size_t width) {
  const std::vector<NodeCpus> nodes = foresee_cpus(plan);
  const auto row = [&](std::string_view host, const auto& rank, std::string_view cpus) {
    return fmt::format("  {:<{}}  {:>5}  {}\n", host, width, rank, cpus);
  };
  std::string text;
  for (int node = 0; node < std::ssize(nodes); ++node) {
    const auto& [by_local_rank, refusal] = nodes[node];
    if (!refusal.empty()) text += row(plan.nodes[node].name, "-", "would be refused: " + refusal);
    for (size_t i = 0; i < by_local_rank.size(); ++i) {
      text += row(plan.nodes[node].name, plan.ranks.ranks_on(node)[i],
                  by_local_rank[i].empty() ? "not bound" : by_local_rank[i]);
    }
  }
  return text.empty() ? "" : "\n" + row("host", "rank", "CPUs") + text;
}

}  // namespace

std::string plan_as_text(const Plan& plan) {
  const std::vector<Host>& hosts = plan.allocation.hosts;
  std::string text = fmt::format("{} on {} from {}\n", count_of(plan.ranks.size(), "rank"),
                                 count_of(plan.ranks.nodes(), "host"), plan.allocation.source);
  size_t width = 4;
  for (const Host& host : hosts) width = std::max(width, host.name.size());
  for (const Spare& spare : plan.spares) width = std::max(width, spare.host.name.size());
  const auto add_row = [&](std::string_view host, const auto& slots, std::string_view start,
                           std::string_view ranks) {
    text += fmt::format("  {:<{}}  {:>5}  {:<5}  {}\n", host, width, slots, start, ranks);
  };
  add_row("host", "slots", "start", "ranks");
  for (size_t i = 0; i < hosts.size(); ++i) {
    const bool used = i < plan.nodes.size();
    add_row(hosts[i].name, hosts[i].slots, used ? plan.route_name(i) : "-",
            used ? fold_numbers(ranks_on_host(plan, i)) : "-");
  }
  for (const Spare& spare : plan.spares)
    add_row(spare.host.name, spare.host.slots, plan.name_route(spare.route), "spare");
  return text + cpu_map_as_text(plan, width);
}

std::string plan_as_json(const Plan& plan) {
  using nlohmann::json;
  const std::vector<NodeCpus> cpus = foresee_cpus(plan);
  json hosts = json::array();
  const auto add_host = [&](const Host& host) -> json& {
    const size_t i = hosts.size();
    json& entry = hosts.emplace_back();
    entry["name"] = host.name;
    entry["slots"] = host.slots;
    entry["ranks"] = ranks_on_host(plan, i);
    if (!host.user.empty()) entry["user"] = host.user;
    if (host.port != 0) entry["port"] = host.port;
    return entry;
  };
  for (const Host& host : plan.allocation.hosts) {
    const size_t i = hosts.size();
    json& entry = add_host(host);
    if (i >= plan.nodes.size()) continue;
    entry["start"] = plan.route_name(i);
    for (const std::string& list : cpus[i].by_local_rank)
      entry["cpus"].push_back(list.empty() ? json() : json(list));
    if (!cpus[i].refusal.empty()) entry["why_no_cpus"] = cpus[i].refusal;
  }
  for (const Spare& spare : plan.spares)
    add_host(spare.host).update({{"start", plan.name_route(spare.route)}, {"spare", true}});
  json programs = json::array();
  for (const Program& program : plan.launch.programs) {
    programs.push_back({{"ranks", program.ranks}, {"argv", program.argv}});
  }
  const json whole = {
      {"size", plan.ranks.size()},        {"scheduler", plan.scheduler->traits.name},
      {"source", plan.allocation.source}, {"directory", plan.launch.directory},
      {"programs", std::move(programs)},  {"hosts", std::move(hosts)}};
  // Arguments need not be UTF-8, but JSON must be.
  return whole.dump(-1, ' ', false, json::error_handler_t::replace) + "\n";
}

}  // namespace xrun
