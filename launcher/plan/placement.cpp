#include "launcher/plan/placement.hpp"

#include <numeric>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

std::vector<int> fill_in_order(const std::vector<int>& room, size_t ranks) {
  std::vector<int> node_of_rank;
  for (int node = 0; node_of_rank.size() < ranks; ++node) {
    node_of_rank.insert(node_of_rank.end(),
                        std::min<size_t>(room[node], ranks - node_of_rank.size()), node);
  }
  return node_of_rank;
}

std::vector<int> deal_round(std::vector<int> room, size_t ranks) {
  std::vector<int> open(room.size());
  std::iota(open.begin(), open.end(), 0);
  std::vector<int> node_of_rank;
  while (node_of_rank.size() < ranks) {
    node_of_rank.insert(node_of_rank.end(), open.begin(), open.end());
    std::erase_if(open, [&](int node) { return --room[node] == 0; });
  }
  node_of_rank.resize(ranks);
  return node_of_rank;
}

}  // namespace

RankMap place_ranks(const Allocation& allocation, std::optional<int64_t> requested,
                    const PlacementRules& rules) {
  const std::vector<Host>& hosts = allocation.hosts;
  std::vector<int> room;
  room.reserve(hosts.size());
  for (const Host& host : hosts) room.push_back(rules.per_node.value_or(host.slots));
  const int64_t total = std::accumulate(room.begin(), room.end(), int64_t{0});
  const int64_t ranks = requested.value_or(total);
  if (ranks > max_ranks) refuse_input("{} ranks are over the limit of {}", ranks, max_ranks);

  const auto deal = [&](size_t count) {
    return rules.map_by == MapBy::slot ? fill_in_order(room, count) : deal_round(room, count);
  };
  if (ranks > total && rules.wrap) {
    std::vector<int> node_of_rank = deal(total);
    node_of_rank.resize(ranks);
    for (int64_t rank = total; rank < ranks; ++rank)
      node_of_rank[rank] = node_of_rank[rank - total];
    return RankMap(std::move(node_of_rank));
  }
  if (ranks > total && rules.per_node) {
    refuse_input("{} asked for, but -N {} on {} from {} makes only {}", count_of(ranks, "rank"),
                 *rules.per_node, count_of(std::ssize(hosts), "host"), allocation.source, total);
  }
  if (ranks > total && !rules.oversubscribe) {
    refuse_input("{} asked for, but {} has only {}; add --oversubscribe to run them anyway",
                 count_of(ranks, "rank"), allocation.source, count_of(total, "slot"));
  }
  for (int64_t extra = 0; extra < ranks - total; ++extra) ++room[extra % room.size()];

  RankMap map(deal(ranks));
  for (int node = 0; node < map.nodes() && !rules.oversubscribe; ++node) {
    if (map.local_size(node) <= hosts[node].slots) continue;
    refuse_input("-N puts {} on {}, where {} has only {}; add --oversubscribe to run them anyway",
                 count_of(map.local_size(node), "rank"), hosts[node].name, allocation.source,
                 count_of(hosts[node].slots, "slot"));
  }
  return map;
}

}  // namespace xrun
