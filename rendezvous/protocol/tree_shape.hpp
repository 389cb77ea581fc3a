#pragma once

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

  int parent_of(int node) const { return node / fanout - 1; }

  int child_count(int node) const;

  // At start-up. Agents that came later hang from the root.
  AgentId parent_of(AgentId agent) const {
    return number_of(agent) < nodes ? AgentId{parent_of(number_of(agent))} : AgentId::root;
  }

  static auto fields(auto& m) { return std::tie(m.nodes, m.fanout); }
};

}  // namespace xrun
