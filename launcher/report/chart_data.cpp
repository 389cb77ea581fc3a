#include "launcher/report/chart_data.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/text/text.hpp"

namespace xrun {
namespace {

// In steps of 5 percent.
char letter_for(int percent) { return static_cast<char>('a' + (std::max(percent, 0) + 2) / 5); }

char state_in(const ActivityGrid::Cell& cell, bool has_joined) {
  if (cell.total() == 0) return '.';
  const int64_t early = cell.of(Doing::before_init);
  const int64_t waiting = cell.of(Doing::waiting);
  const int64_t at_work = waiting + cell.of(Doing::running) + (has_joined ? 0 : early);
  const std::pair<int64_t, char> parts[] = {
      {at_work, letter_for(at_work == 0 ? 0 : static_cast<int>(100 * waiting / at_work))},
      {cell.of(Doing::unstarted) + (has_joined ? early : 0), 'S'},
      {cell.of(Doing::in_init), 'I'},
      {cell.of(Doing::stopped), 'T'}};
  return std::ranges::max(parts).second;
}

void add_rows(nlohmann::json& object, const ActivityGrid& grid, const Holdups& holdups) {
  std::string states;
  std::string heat;
  for (int rank = 0; rank < grid.ranks(); ++rank) {
    for (int column = 0; column < grid.columns(); ++column) {
      states += state_in(grid.at(rank, column), grid.has_joined(rank));
      heat += letter_for(holdups.heat[column][rank]);
    }
  }
  object["columns"] = grid.columns();
  object["width"] = grid.column_width().count();
  object["states"] = std::move(states);
  object["heat"] = std::move(heat);
}

void add_ranks(nlohmann::json& object, const AttemptRecord& record) {
  const auto since_launch = [&](const std::optional<Duration>& time) {
    return time ? (*time - record.launched).count() : -1;
  };
  for (const std::string& host : record.hosts) object["hosts"].push_back(harmless(host));
  std::vector<std::string> endings;
  for (const RankRecord& rank : record.ranks) {
    const std::string ending = rank.end ? rank.end->describe() : "";
    const auto place = std::ranges::find(endings, ending) - endings.begin();
    if (place == std::ssize(endings)) endings.push_back(ending);
    object["ranks"].push_back(
        {rank.node, rank.pid, since_launch(rank.started), since_launch(rank.ended), place});
  }
  object["endings"] = endings;
}

}  // namespace

Markup chart_data(const std::vector<ShownWorld>& worlds, Duration job_time) {
  nlohmann::json list = nlohmann::json::array();
  for (const ShownWorld& world : worlds) {
    if (world.spawn > 0 && !world.history.grid) continue;
    nlohmann::json object = {
        {"attempt", world.attempt.number},   {"spawn", world.spawn},
        {"size", world.record.ranks.size()}, {"from", world.record.launched.count()},
        {"to", world.ended.count()},         {"culprit", world.history.culprit.value_or(-1)},
        {"slow", nlohmann::json::array()}};
    object["ending"] = world.history.ending.value_or(world.ended).count();
    for (const Holdup& holdup : world.holdups.ranks) object["slow"].push_back(holdup.rank);
    if (world.history.grid) {
      add_rows(object, *world.history.grid, world.holdups);
      add_ranks(object, world.record);
    }
    list.push_back(std::move(object));
  }
  const nlohmann::json whole = {{"time", job_time.count()}, {"worlds", std::move(list)}};
  return {replace_all(whole.dump(-1, ' ', true), "<", "\\u003c")};
}

}  // namespace xrun
