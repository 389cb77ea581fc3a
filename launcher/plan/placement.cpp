#include "launcher/plan/placement.hpp"

#include <algorithm>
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

// In its turn a node takes one rank, or as many as `turns` says.
std::vector<int> deal_round(std::vector<int> room, size_t ranks,
                            const std::vector<int>& turns = {}) {
  std::vector<int> open(room.size());
  std::iota(open.begin(), open.end(), 0);
  std::vector<int> node_of_rank;
  while (node_of_rank.size() < ranks) {
    for (const int node : open) {
      const int taken = std::min(room[node], turns.empty() ? 1 : turns[node]);
      node_of_rank.insert(node_of_rank.end(), std::min<size_t>(taken, ranks - node_of_rank.size()),
                          node);
      room[node] -= taken;
    }
    std::erase_if(open, [&](int node) { return room[node] == 0; });
  }
  return node_of_rank;
}

std::vector<int> room_on(const std::vector<Host>& hosts, const PlacementRules& rules,
                         const std::vector<int>& units) {
  std::vector<int> room;
  room.reserve(hosts.size());
  for (const Host& host : hosts) {
    const int64_t ranks = rules.fills_units() ? int64_t{rules.per_unit} * units.at(room.size())
                                              : rules.per_node.value_or(host.slots);
    room.push_back(static_cast<int>(std::min<int64_t>(ranks, INT32_MAX)));
  }
  return room;
}

// The surplus goes to all hosts if that is allowed, and otherwise to those that have no count.
void make_room(int64_t ranks, int64_t total, const Allocation& allocation,
               const PlacementRules& rules, std::vector<int>& room) {
  const std::vector<Host>& hosts = allocation.hosts;
  if (rules.per_node || rules.fills_units()) {
    const std::string rule = rules.per_node
                                 ? fmt::format("-N {}", *rules.per_node)
                                 : fmt::format("ppr:{}:{}", rules.per_unit,
                                               cpu_unit_names[static_cast<size_t>(rules.unit)]);
    refuse_input("{} asked for, but {} on {} from {} makes only {}", count_of(ranks, "rank"), rule,
                 count_of(std::ssize(hosts), "host"), allocation.source, total);
  }
  std::vector<size_t> takers;
  for (size_t host = 0; host < hosts.size(); ++host) {
    if (rules.oversubscribe || !hosts[host].is_counted) takers.push_back(host);
  }
  if (takers.empty()) {
    refuse_input("{} asked for, but {} has only {}; add --oversubscribe to run them anyway",
                 count_of(ranks, "rank"), allocation.source, count_of(total, "slot"));
  }
  for (int64_t extra = 0; extra < ranks - total; ++extra) ++room[takers[extra % takers.size()]];
}

void check_ranks_per_node(const RankMap& map, const Allocation& allocation) {
  for (int node = 0; node < map.nodes(); ++node) {
    const Host& host = allocation.hosts[node];
    if (map.local_size(node) <= host.slots || !host.is_counted) continue;
    refuse_input("-N puts {} on {}, where {} has only {}; add --oversubscribe to run them anyway",
                 count_of(map.local_size(node), "rank"), host.name, allocation.source,
                 count_of(host.slots, "slot"));
  }
}

RankMap renumber(const RankMap& map, RankBy order, const std::vector<int>& units) {
  std::vector<int> sizes(map.nodes());
  for (int node = 0; node < map.nodes(); ++node) sizes[node] = map.local_size(node);
  if (order == RankBy::slot) return RankMap(fill_in_order(sizes, map.size()));
  return RankMap(deal_round(sizes, map.size(), order == RankBy::span ? units : std::vector<int>{}));
}

}  // namespace

RankMap place_ranks(const Allocation& allocation, std::optional<int64_t> requested,
                    const PlacementRules& rules, const std::vector<int>& units) {
  std::vector<int> room = room_on(allocation.hosts, rules, units);
  const int64_t total = std::accumulate(room.begin(), room.end(), int64_t{0});
  const int64_t ranks = requested.value_or(total);
  if (ranks > max_ranks) refuse_input("{} ranks are over the limit of {}", ranks, max_ranks);

  const bool wraps = ranks > total && rules.wrap;
  if (ranks > total && !wraps) make_room(ranks, total, allocation, rules, room);
  const int64_t dealt = wraps ? total : ranks;
  std::vector<int> node_of_rank = rules.map_span                ? deal_round(room, dealt, units)
                                  : rules.map_by == MapBy::node ? deal_round(room, dealt)
                                                                : fill_in_order(room, dealt);
  node_of_rank.resize(ranks);
  for (int64_t rank = dealt; rank < ranks; ++rank) node_of_rank[rank] = node_of_rank[rank - dealt];

  RankMap map(std::move(node_of_rank));
  if (rules.per_node && !rules.oversubscribe && !wraps) check_ranks_per_node(map, allocation);
  if (rules.rank_by != RankBy::as_mapped) map = renumber(map, rules.rank_by, units);
  return map;
}

}  // namespace xrun
