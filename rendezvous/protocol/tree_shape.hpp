#pragma once

#include <optional>
#include <tuple>

namespace xrun {

// The launcher. Agents are numbered from 0.
inline constexpr int root_node = -1;

// Nodes fill the tree level by level, so any of them can work out all of it.
struct TreeShape {
  int nodes = 1;
  int fanout = 32;

  int parent_of(int node) const { return node / fanout - 1; }

  int child_count(int node) const;

  // The child of `node` whose subtree holds `target`.
  std::optional<int> child_toward(int node, int target) const;

  static auto fields(auto& m) { return std::tie(m.nodes, m.fanout); }
};

}  // namespace xrun
