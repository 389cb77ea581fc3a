#pragma once

#include <span>
#include <tuple>
#include <vector>

namespace xrun {

// Which node each rank is on. Nodes are numbered from 0, and each has at least one rank.
class RankMap {
 public:
  // The next ranks go `per_node` at a time to `nodes` nodes in turn, `rounds` times over.
  struct Block {
    int first_node = 0;
    int nodes = 0;
    int per_node = 0;
    int rounds = 0;

    static auto fields(auto& self) {
      return std::tie(self.first_node, self.nodes, self.per_node, self.rounds);
    }
  };

  RankMap() = default;
  explicit RankMap(std::vector<int> node_of_rank);

  // The compact form: one block for a regular map of any size.
  static RankMap from_blocks(const std::vector<Block>& blocks);
  std::vector<Block> blocks() const;

  int size() const { return static_cast<int>(node_of_.size()); }
  int nodes() const { return static_cast<int>(first_position_.size()) - 1; }
  int node_of(int rank) const { return node_of_[rank]; }
  int local_rank(int rank) const;
  int local_size(int node) const { return first_position_[node + 1] - first_position_[node]; }
  std::span<const int> ranks_on(int node) const;

  // All ranks sorted by node, and where a node's begin in that order (size() for nodes()).
  std::span<const int> ranks_by_node() const { return by_node_; }
  int first_position(int node) const { return first_position_[node]; }

 private:
  std::vector<int> node_of_;
  std::vector<int> by_node_;
  std::vector<int> first_position_{0};
};

}  // namespace xrun
