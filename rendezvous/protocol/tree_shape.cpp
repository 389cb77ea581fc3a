#include "rendezvous/protocol/tree_shape.hpp"

#include <algorithm>
#include <cstdint>

namespace xrun {

int TreeShape::child_count(int node) const {
  return static_cast<int>(std::clamp<int64_t>(nodes - int64_t{node + 1} * fanout, 0, fanout));
}

int TreeShape::count_below(int node) const {
  int64_t count = 0;
  for (int64_t first = node, last = node; first < nodes;) {
    first = (first + 1) * fanout;
    last = std::min<int64_t>((last + 2) * fanout, nodes) - 1;
    count += std::max<int64_t>(last + 1 - first, 0);
  }
  return static_cast<int>(count);
}

std::optional<int> TreeShape::child_toward(int node, int target) const {
  for (; target > node; target = parent_of(target)) {
    if (parent_of(target) == node) return target;
  }
  return std::nullopt;
}

}  // namespace xrun
