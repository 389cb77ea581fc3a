#pragma once

#include <optional>
#include <tuple>

namespace xrun {

// The launcher, among the nodes that start together. Those are numbered from 0.
inline constexpr int root_node = -1;

// An agent keeps its id for the whole job, while its node number may change with each attempt. The
// job's first agents have their numbers at start-up as ids.
enum class AgentId : int { root = root_node };

constexpr int number_of(AgentId agent) { return static_cast<int>(agent); }

// Nodes fill the tree level by level, so any of them can work out all of it.
struct TreeShape {
  int nodes = 1;
  int fanout = 32;

  bool is_flat() const { return nodes <= fanout; }
  int parent_of(int node) const { return node / fanout - 1; }
  // The others follow it. It is only for a node that has children.
  int first_child(int node) const { return (node + 1) * fanout; }
  int child_count(int node) const;
  int count_below(int node) const;
  // The child of `node` whose subtree holds `target`.
  std::optional<int> child_toward(int node, int target) const;

  // At start-up. Agents that came later hang from the root.
  AgentId parent_of(AgentId agent) const {
    return number_of(agent) < nodes ? AgentId{parent_of(number_of(agent))} : AgentId::root;
  }

  static auto fields(auto& m) { return std::tie(m.nodes, m.fanout); }
};

}  // namespace xrun
