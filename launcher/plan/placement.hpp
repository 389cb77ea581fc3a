#pragma once

#include <cstdint>
#include <optional>

#include "common/rank_map.hpp"
#include "scheduler_adapters/hosts/allocation.hpp"

namespace xrun {

enum class MapBy { slot, node };

struct PlacementRules {
  std::optional<int> per_node;
  MapBy map_by = MapBy::slot;
  bool oversubscribe = false;
  bool wrap = false;  // as Hydra does: surplus ranks fill the hosts again, from the first
};

// With no count, every slot gets a rank. Node n is host n; hosts at the end may stay empty.
// Throws an Error with the bad-input status if the ranks do not fit.
RankMap place_ranks(const Allocation& allocation, std::optional<int64_t> ranks,
                    const PlacementRules& rules);

}  // namespace xrun
