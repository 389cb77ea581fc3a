#include "rendezvous/protocol/tree_shape.hpp"

#include <algorithm>
#include <cstdint>

namespace xrun {

int TreeShape::child_count(int node) const {
  return static_cast<int>(std::clamp<int64_t>(nodes - int64_t{node + 1} * fanout, 0, fanout));
}

}  // namespace xrun
