#include "agent/binding/cpu_binding.hpp"

#include <algorithm>
#include <climits>
#include <map>

#include "agent/process/cgroups.hpp"
#include "common/error.hpp"
#include "common/os/fd.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

using CpuLists = std::vector<CpuList>;

bool overlap(const CpuList& few, const CpuList& many) {
  return std::ranges::any_of(few, [&](int cpu) { return std::ranges::binary_search(many, cpu); });
}

void add_cpus(CpuList& cpus, const CpuList& more) {
  cpus.insert(cpus.end(), more.begin(), more.end());
  std::ranges::sort(cpus);
}

// Gives each rank `each` units. A rank gets preferred ones while they have room, and only then do
// the others choose, so that they take nothing that is near another rank's GPU.
CpuLists deal_units(const CpuLists& units, bool one_rank_each, int each,
                    const CpuLists& preferred) {
  std::vector<size_t> users(units.size());
  const auto room = [&](size_t unit) { return one_rank_each ? 1 : units[unit].size(); };
  const auto emptier = [&](size_t a, size_t b) { return users[a] * room(b) < users[b] * room(a); };
  CpuLists cpus(preferred.size());
  std::vector<int> missing(preferred.size(), each);
  for (const bool choosy : {true, false}) {
    for (size_t rank = 0; rank < cpus.size(); ++rank) {
      for (; missing[rank] > 0; --missing[rank]) {
        std::optional<size_t> best;
        for (size_t unit = 0; unit < units.size(); ++unit) {
          if (choosy && (users[unit] == room(unit) || !overlap(units[unit], preferred[rank]))) {
            continue;
          }
          if (!best || emptier(unit, *best)) best = unit;
        }
        if (!best) break;
        ++users[*best];
        add_cpus(cpus[rank], units[*best]);
      }
    }
  }
  return cpus;
}

std::vector<RankCpus> bind_near_gpus(const CpuLists& numa_nodes, const CpuLists& near_gpus) {
  size_t all = 0;
  for (const CpuList& node : numa_nodes) all += node.size();
  std::vector<RankCpus> ranks(near_gpus.size());
  std::map<int, double> ranks_on_cpu;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    CpuList& cpus = ranks[rank].cpus;
    for (const CpuList& node : numa_nodes) {
      if (overlap(node, near_gpus[rank])) add_cpus(cpus, node);
    }
    if (cpus.empty() && !near_gpus[rank].empty()) {
      ranks[rank].why_unbound = "the job has none near the GPU";
    }
    if (cpus.size() == all) cpus.clear();
    for (const int cpu : cpus) ranks_on_cpu[cpu] += 1.0 / static_cast<double>(cpus.size());
  }
  constexpr double one_and_rounding = 1.000001;
  for (RankCpus& rank : ranks) {
    if (std::ranges::any_of(rank.cpus,
                            [&](int cpu) { return ranks_on_cpu[cpu] > one_and_rounding; })) {
      rank = {.why_unbound = "too few are near the GPU for its ranks"};
    }
  }
  return ranks;
}

CpuLists bind_to_units(const CpuPlacement& placement, const Topology& topology,
                       CpuLists preferred) {
  const size_t ranks = preferred.size();
  for (size_t rank = 0; rank < ranks && placement.round_sockets; ++rank) {
    preferred[rank] = topology.sockets[rank % topology.sockets.size()];
  }
  if (const int each = placement.cores_per_rank; each > 0) {
    if (ranks * each > topology.cores.size()) {
      refuse_input("PE={} for {} takes {}, but the job has only {} here", each,
                   count_of(std::ssize(preferred), "rank"),
                   count_of(std::ssize(preferred) * each, "core"), topology.cores.size());
    }
    return deal_units(topology.cores, true, each, preferred);
  }
  const bool by_core = placement.binding == CpuBinding::core;
  const CpuLists& units = by_core                                 ? topology.cores
                          : placement.binding == CpuBinding::numa ? topology.numa_nodes
                                                                  : topology.sockets;
  if (std::ranges::all_of(preferred, &CpuList::empty)) return bind_ranks(units, ranks);
  return deal_units(units, by_core, 1, preferred);
}

bool is_default(const CpuPlacement& placement) {
  return placement.binding == CpuBinding::near_gpu && placement.cores_per_rank == 0 &&
         !placement.round_sockets;
}

// From "QUOTA PERIOD" in microseconds, where the quota may be "max" or -1.
int cpus_in_quota(const std::string& text) {
  const auto words = split_words(text);
  if (words.size() != 2) return INT_MAX;
  const auto quota = parse_int(words[0], 1, INT_MAX);
  const auto period = parse_int(words[1], 1, INT_MAX);
  return quota && period ? std::max(1, *quota / *period) : INT_MAX;
}

int cgroup_cpu_quota() {
  const auto content = [](const std::string& path) { return read_file(path, 65536).value_or(""); };
  int cpus = INT_MAX;
  for (const auto& [unified, mount, own_path] : own_cgroups("cpu")) {
    for (std::string_view path = own_path;; path = path.substr(0, path.rfind('/'))) {
      const std::string folder = fmt::format("{}{}/", mount, path);
      cpus = std::min(cpus, cpus_in_quota(unified ? content(folder + "cpu.max")
                                                  : content(folder + "cpu.cfs_quota_us") +
                                                        content(folder + "cpu.cfs_period_us")));
      if (path.size() <= 1) break;
    }
  }
  return cpus;
}

}  // namespace

bool follows_gpus(const CpuPlacement& placement) {
  return placement.binding != CpuBinding::none && !placement.round_sockets;
}

bool needs_topology(const CpuPlacement& placement, const CpuList& allowed,
                    const CpuLists& near_gpus) {
  if (!is_default(placement)) return placement.binding != CpuBinding::none;
  return std::ranges::any_of(near_gpus, [&](const CpuList& near) {
    return !near.empty() && !std::ranges::includes(near, allowed);
  });
}

std::vector<RankCpus> deal_cpus(const CpuPlacement& placement, const Topology& topology,
                                const CpuLists& near_gpus) {
  if (is_default(placement)) return bind_near_gpus(topology.numa_nodes, near_gpus);
  std::vector<RankCpus> ranks;
  for (CpuList& cpus : bind_to_units(placement, topology, near_gpus)) {
    ranks.push_back({std::move(cpus)});
  }
  return ranks;
}

CpuLists bind_ranks(const CpuLists& groups, size_t ranks) {
  CpuLists cpus(ranks);
  for (size_t rank = 0; rank < ranks && !groups.empty(); ++rank) {
    cpus[rank] = groups[ranks <= groups.size() ? rank : rank * groups.size() / ranks];
  }
  return cpus;
}

int usable_cpu_count() {
  return std::min(static_cast<int>(allowed_cpus().size()), cgroup_cpu_quota());
}

}  // namespace xrun
