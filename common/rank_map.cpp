#include "common/rank_map.hpp"

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "common/error.hpp"
#include "common/limits.hpp"

namespace xrun {

RankMap::RankMap(std::vector<int> node_of_rank)
    : node_of_(std::move(node_of_rank)), by_node_(node_of_.size()) {
  if (node_of_.empty()) fail("a rank map has no ranks");
  first_position_.assign(*std::max_element(node_of_.begin(), node_of_.end()) + 2, 0);
  for (const int node : node_of_) ++first_position_[node + 1];
  if (std::count(first_position_.begin(), first_position_.end(), 0) != 1) {
    fail("a rank map has a node without ranks");
  }
  std::partial_sum(first_position_.begin(), first_position_.end(), first_position_.begin());
  std::vector<int> next = first_position_;
  for (int rank = 0; rank < size(); ++rank) by_node_[next[node_of_[rank]]++] = rank;
}

RankMap RankMap::from_blocks(const std::vector<Block>& blocks) {
  const auto in_range = [](int value, int lowest) { return value >= lowest && value <= max_ranks; };
  std::vector<int> node_of_rank;
  for (const Block& block : blocks) {
    if (!in_range(block.first_node, 0) || !in_range(block.nodes, 1) ||
        !in_range(block.per_node, 1) || !in_range(block.rounds, 1) ||
        int64_t{block.nodes} * block.per_node * block.rounds + std::ssize(node_of_rank) >
            max_ranks) {
      fail("a rank map is out of range");
    }
    for (int turn = 0; turn < block.nodes * block.rounds; ++turn) {
      node_of_rank.insert(node_of_rank.end(), block.per_node,
                          block.first_node + turn % block.nodes);
    }
  }
  return RankMap(std::move(node_of_rank));
}

std::vector<RankMap::Block> RankMap::blocks() const {
  std::vector<Block> sweeps;
  for (int rank = 0, run = 0; rank < size(); rank += run) {
    const int node = node_of_[rank];
    for (run = 1; rank + run < size() && node_of_[rank + run] == node;) ++run;
    if (!sweeps.empty() && sweeps.back().per_node == run &&
        sweeps.back().first_node + sweeps.back().nodes == node) {
      ++sweeps.back().nodes;
    } else {
      sweeps.push_back({node, 1, run, 1});
    }
  }
  std::vector<Block> merged;
  for (const Block& sweep : sweeps) {
    if (!merged.empty() && merged.back().first_node == sweep.first_node &&
        merged.back().nodes == sweep.nodes && merged.back().per_node == sweep.per_node) {
      ++merged.back().rounds;
    } else {
      merged.push_back(sweep);
    }
  }
  return merged;
}

int RankMap::local_rank(int rank) const {
  const std::span<const int> neighbours = ranks_on(node_of(rank));
  return static_cast<int>(std::lower_bound(neighbours.begin(), neighbours.end(), rank) -
                          neighbours.begin());
}

std::span<const int> RankMap::ranks_on(int node) const {
  return ranks_by_node().subspan(first_position_[node], local_size(node));
}

}  // namespace xrun
