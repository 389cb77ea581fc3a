#include "launcher/report/shown_world.hpp"

#include <set>

#include "rendezvous/protocol/wait_report.hpp"
#include "scheduler_adapters/hosts/folded_hosts.hpp"

namespace xrun {

std::string ShownWorld::tag(int rank) const { return Output{.rank = rank, .spawn = spawn}.tag(); }

std::string ShownWorld::name(const std::vector<int>& ranks) const {
  constexpr size_t longest_list = 60;
  std::set<int> nodes;
  for (const int rank : ranks) nodes.insert(record.ranks[rank].node);
  std::vector<std::string> hosts;
  hosts.reserve(nodes.size());
  for (const int node : nodes) hosts.push_back(record.hosts[node]);
  std::string where = fold_hosts(hosts);
  if (hosts.size() > 1 && where.size() > longest_list)
    where = fmt::format("{} hosts", hosts.size());
  return name_ranks(ranks, {where}, longest_list, spawn);
}

Markup ShownWorld::link(int rank) const {
  return html(R"(<a href="#rank={}">{}</a>)", tag(rank), name({rank}));
}

bool ShownWorld::has_calls() const {
  for (int rank = 0; history.grid && rank < history.grid->ranks(); ++rank) {
    if (history.grid->has_joined(rank)) return true;
  }
  return false;
}

std::vector<ShownWorld> shown_worlds(const Timeline& timeline, const History& history) {
  std::vector<ShownWorld> worlds;
  for (const auto& [id, own] : history.worlds()) {
    const auto [place, spawn] = id;
    const AttemptRecord& attempt = timeline.attempts.at(place);
    const AttemptRecord& record = spawn == 0 ? attempt : attempt.spawns.at(spawn - 1);
    Duration ended = spawn == 0 ? attempt.ended : record.launched;
    for (const RankRecord& rank : record.ranks)
      ended = std::max(ended, rank.ended.value_or(attempt.ended));
    worlds.push_back(
        {attempt, spawn, record, own, ended, own.grid ? find_holdups(*own.grid) : Holdups()});
  }
  return worlds;
}

std::string rough_time(Duration time) {
  if (time < 1s) return fmt::format("0.{:02} s", time / 10ms);
  if (time < 1min) return fmt::format("{}.{} s", time / 1s, time / 100ms % 10);
  if (time < 1h) return fmt::format("{} min {} s", time / 1min, time / 1s % 60);
  if (time < 24h) return fmt::format("{} h {} min", time / 1h, time / 1min % 60);
  return fmt::format("{} d {} h", time / 24h, time / 1h % 24);
}

}  // namespace xrun
