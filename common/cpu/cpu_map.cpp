#include "common/cpu/cpu_map.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "common/cpu/cpu_choice.hpp"
#include "common/error.hpp"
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
  cpus.erase(std::unique(cpus.begin(), cpus.end()), cpus.end());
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

// Each rank gets the least used of the units that its home touches, however full they are.
CpuLists deal_at_home(const CpuLists& units, const CpuLists& homes) {
  std::vector<size_t> users(units.size());
  CpuLists cpus(homes.size());
  for (size_t rank = 0; rank < homes.size(); ++rank) {
    std::optional<size_t> best;
    for (size_t unit = 0; unit < units.size(); ++unit) {
      if (overlap(units[unit], homes[rank]) && (!best || users[unit] < users[*best])) best = unit;
    }
    if (!best) continue;
    ++users[*best];
    cpus[rank] = units[*best];
  }
  return cpus;
}

// Units that are left over belong to no group, unless there is only one.
CpuLists in_groups(const CpuLists& units, int width) {
  const size_t each = std::clamp<size_t>(width, 1, std::max<size_t>(units.size(), 1));
  CpuLists groups(units.size() / each);
  for (size_t unit = 0; unit < groups.size() * each; ++unit)
    add_cpus(groups[unit / each], units[unit]);
  return groups;
}

CpuLists equal_shares(const Topology& topology, size_t ranks) {
  const CpuLists& units = ranks <= topology.cores.size() ? topology.cores : topology.hwthreads;
  if (ranks > units.size()) return units;
  CpuLists shares(ranks);
  for (size_t unit = 0; unit < units.size(); ++unit) {
    add_cpus(shares[unit * ranks / units.size()], units[unit]);
  }
  return shares;
}

CpuUnit unit_to_bind(const CpuPlacement& placement) {
  switch (placement.binding) {
    case CpuBinding::hwthread: return CpuUnit::hwthread;
    case CpuBinding::core: return CpuUnit::core;
    case CpuBinding::l1cache: return CpuUnit::l1cache;
    case CpuBinding::l2cache: return CpuUnit::l2cache;
    case CpuBinding::l3cache: return CpuUnit::l3cache;
    case CpuBinding::numa: return CpuUnit::numa;
    case CpuBinding::socket: return CpuUnit::socket;
    case CpuBinding::near_gpu: return placement.map_unit;
    case CpuBinding::none: break;
  }
  return CpuUnit::none;
}

// Going round the cores only to be bound to them asks for no more than the next free one.
bool gives_homes(const CpuPlacement& placement) {
  if (placement.map_unit == CpuUnit::none) return false;
  if (placement.map_unit > CpuUnit::core || placement.per_unit > 0 || placement.map_width > 1)
    return true;
  return placement.cores_per_rank == 0 && unit_to_bind(placement) != placement.map_unit;
}

CpuLists map_to_homes(const CpuPlacement& placement, const Topology& topology, size_t ranks) {
  const CpuLists units = in_groups(topology.units(placement.map_unit), placement.map_width);
  const size_t each = std::max(placement.per_unit, 1);
  if (placement.per_unit > 0 && ranks > each * units.size() && !placement.overload) {
    const std::string_view name = cpu_unit_names[static_cast<size_t>(placement.map_unit)];
    refuse_input("ppr:{}:{} has room for only {} of the {} here", each, name, each * units.size(),
                 count_of(static_cast<int64_t>(ranks), "rank"));
  }
  CpuLists homes(ranks);
  for (size_t rank = 0; rank < ranks; ++rank) homes[rank] = units[rank / each % units.size()];
  return homes;
}

CpuLists deal_several_each(const CpuPlacement& placement, const Topology& topology,
                           const CpuLists& preferred) {
  const bool by_thread =
      placement.binding == CpuBinding::hwthread && placement.numbering == CpuNumbering::cores;
  const CpuLists units =
      numbered_units(topology, by_thread ? CpuNumbering::hwthreads : placement.numbering);
  const int each = placement.cores_per_rank;
  const int64_t needed = std::ssize(preferred) * each;
  if (needed > std::ssize(units) && !placement.overload) {
    const bool by_core = placement.numbering == CpuNumbering::cores && !by_thread;
    refuse_input("{}={} for {} takes {}, but the job has only {} here",
                 placement.numbering == CpuNumbering::system ? "--depth" : "PE", each,
                 count_of(std::ssize(preferred), "rank"),
                 count_of(needed, by_core ? "core" : "hardware thread"), units.size());
  }
  return deal_units(units, true, each, preferred);
}

CpuLists bind_to_units(const CpuPlacement& placement, const Topology& topology,
                       const CpuLists& near_gpus) {
  const size_t ranks = near_gpus.size();
  const bool has_homes = gives_homes(placement);
  CpuLists preferred = has_homes                 ? map_to_homes(placement, topology, ranks)
                       : follows_gpus(placement) ? near_gpus
                                                 : CpuLists(ranks);
  if (placement.cores_per_rank > 0) return deal_several_each(placement, topology, preferred);
  if (has_homes && placement.binding == CpuBinding::near_gpu) return preferred;

  const CpuUnit unit = unit_to_bind(placement);
  const CpuLists units = placement.bind_width == 0
                             ? equal_shares(topology, ranks)
                             : in_groups(topology.units(unit), placement.bind_width);
  const bool is_small = unit <= CpuUnit::core;
  // A rank may leave a full socket for a free core, unless it was counted into that socket.
  if (has_homes && (placement.per_unit > 0 || unit >= placement.map_unit)) {
    return deal_at_home(units, preferred);
  }
  if (!std::ranges::all_of(preferred, &CpuList::empty))
    return deal_units(units, is_small, 1, preferred);
  if (!placement.spread) return bind_ranks(units, ranks);
  CpuLists cpus(ranks);
  for (size_t rank = 0; rank < ranks; ++rank) {
    cpus[rank] = units[ranks > units.size() ? rank % units.size() : rank * units.size() / ranks];
  }
  return cpus;
}

// Goes round the units, and at each takes the first of the places left that lies there.
CpuLists in_turn_of(const CpuLists& units, CpuLists places) {
  CpuLists ordered;
  for (bool found_any = true; std::exchange(found_any, false);) {
    for (const CpuList& unit : units) {
      const auto place =
          std::ranges::find_if(places, [&](const CpuList& cpus) { return overlap(unit, cpus); });
      if (place == places.end()) continue;
      ordered.push_back(std::move(*place));
      places.erase(place);
      found_any = true;
    }
  }
  ordered.insert(ordered.end(), places.begin(), places.end());
  return ordered;
}

CpuList cpus_in(const CpuChoice& choice, const CpuPlacement& placement, const Topology& topology) {
  CpuList cpus;
  for (const CpuList& unit : chosen_units(choice, placement.numbering, topology))
    add_cpus(cpus, unit);
  return cpus;
}

// A site lists the CPUs of its largest nodes, so those that no rank takes need not exist here.
CpuChoice first_of(const CpuChoice& choice, int count) {
  CpuChoice first;
  for (CpuRange range : choice) {
    if (count <= 0) break;
    range.last = std::min(range.last, range.first + count - 1);
    count -= std::max(range.last - range.first + 1, 1);
    first.push_back(range);
  }
  return first;
}

bool maps_or_binds(const CpuPlacement& placement) {
  return placement.binding != CpuBinding::none &&
         (unit_to_bind(placement) != CpuUnit::none || placement.cores_per_rank > 0);
}

CpuLists map_and_bind(const CpuPlacement& placement, const Topology& topology,
                      const CpuLists& near_gpus) {
  CpuLists cpus = bind_to_units(placement, topology, near_gpus);
  if (placement.rank_unit == CpuUnit::none) return cpus;
  return in_turn_of(topology.units(placement.rank_unit), std::move(cpus));
}

CpuLists cpus_asked_for(const CpuPlacement& placement, const Topology& topology,
                        const CpuLists& near_gpus) {
  CpuLists cpus(near_gpus.size());
  if (const auto& choices = placement.by_local_rank; !choices.empty()) {
    for (size_t rank = 0; rank < cpus.size(); ++rank) {
      cpus[rank] = cpus_in(choices[rank % choices.size()], placement, topology);
    }
  } else if (placement.only.empty()) {
    if (maps_or_binds(placement)) return map_and_bind(placement, topology, near_gpus);
  } else if (placement.one_each) {
    const CpuChoice used = placement.numbering == CpuNumbering::system
                               ? first_of(placement.only, static_cast<int>(cpus.size()))
                               : placement.only;
    const CpuLists units = chosen_units(used, placement.numbering, topology);
    for (size_t rank = 0; rank < cpus.size(); ++rank) cpus[rank] = units[rank % units.size()];
  } else {
    const CpuList listed = cpus_in(placement.only, placement, topology);
    if (maps_or_binds(placement))
      return map_and_bind(placement, topology.cut_down_to(listed), near_gpus);
    cpus.assign(cpus.size(), listed);
  }
  return cpus;
}

}  // namespace

CpuPlacement placement_on(const std::string& host, const CpuPlacement& placement) {
  CpuPlacement own = placement;
  for (HostCpus& each : std::exchange(own.by_host, {})) {
    if (each.host == host) own.by_local_rank = std::move(each.by_local_rank);
  }
  return own;
}

bool binds_without_gpus(const CpuPlacement& placement) {
  return maps_or_binds(placement) || !placement.only.empty() || !placement.by_local_rank.empty();
}

bool follows_gpus(const CpuPlacement& placement) {
  return placement.binding != CpuBinding::none && !gives_homes(placement) &&
         placement.rank_unit == CpuUnit::none && placement.numbering != CpuNumbering::system &&
         placement.by_local_rank.empty() && !placement.one_each;
}

std::vector<RankCpus> deal_cpus(const CpuPlacement& placement, const Topology& topology,
                                const CpuLists& near_gpus) {
  if (placement.binding == CpuBinding::near_gpu && !binds_without_gpus(placement)) {
    return bind_near_gpus(topology.numa_nodes, near_gpus);
  }
  std::vector<RankCpus> ranks;
  for (CpuList& cpus : cpus_asked_for(placement, topology, near_gpus))
    ranks.push_back({std::move(cpus)});
  return ranks;
}

CpuLists bind_ranks(const CpuLists& groups, size_t ranks) {
  CpuLists cpus(ranks);
  for (size_t rank = 0; rank < ranks && !groups.empty(); ++rank) {
    cpus[rank] = groups[ranks <= groups.size() ? rank : rank * groups.size() / ranks];
  }
  return cpus;
}

}  // namespace xrun
