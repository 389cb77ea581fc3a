#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/cpu/cpu_placement.hpp"
#include "common/rank_map.hpp"
#include "scheduler_adapters/hosts/allocation.hpp"

namespace xrun {

enum class MapBy { slot, node };

// The order of the ranks among the hosts, once each host's number of them is settled.
enum class RankBy {
  as_mapped,
  slot,  // host after host
  node,  // round the hosts
  span,  // round the hosts, with a rank for each unit of theirs
};

struct PlacementRules {
  std::optional<int> per_node;
  MapBy map_by = MapBy::slot;
  bool oversubscribe = false;
  bool wrap = false;  // as Hydra does: surplus ranks fill the hosts again, from the first

  CpuUnit unit = CpuUnit::none;  // what `per_unit` and the two spans count
  int per_unit = 0;              // ranks, whatever the slots; 0: not given
  bool map_span = false;         // go round the hosts, with a rank for each unit of theirs
  RankBy rank_by = RankBy::as_mapped;
  bool skips_this_host = false;

  // For a host file's lines with no count, and for this machine: a number, or one for each unit.
  int default_slots = 0;
  CpuUnit slot_unit = CpuUnit::none;

  // Either names each rank's host.
  std::optional<std::string> rank_file;
  bool has_physical_cpus = false;  // the rank file has the system's numbers
  bool sequential = false;         // the host file has a line for each rank

  bool fills_units() const { return per_unit > 0 && !per_node; }
  bool needs_units() const {
    return unit != CpuUnit::none && (fills_units() || map_span || rank_by == RankBy::span);
  }
};

// With no count, every slot gets a rank. Node n is host n; hosts at the end may stay empty.
// `units` has each host's number of them, if the rules need that.
// Throws an Error with the bad-input status if the ranks do not fit.
RankMap place_ranks(const Allocation& allocation, std::optional<int64_t> ranks,
                    const PlacementRules& rules, const std::vector<int>& units = {});

}  // namespace xrun
