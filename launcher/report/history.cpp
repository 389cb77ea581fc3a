#include "launcher/report/history.hpp"

#include <algorithm>

namespace xrun {
namespace {

// For all but the latest attempt's first world.
constexpr int64_t room_in_cells = 600'000;
// A rank's times and pid take as much of the page as this many cells.
constexpr int cells_for_a_rank = 12;
constexpr int fewest_columns = 8;
constexpr size_t most_messages = 200;

int64_t size_of(const ActivityGrid& grid) {
  return int64_t{grid.ranks()} * (grid.columns() + cells_for_a_rank);
}

}  // namespace

void History::begin_world(int spawn, int ranks) {
  if (spawn == 0) {
    for (auto each = worlds_.lower_bound({attempt_, 0}); each != worlds_.end(); ++each) {
      WorldHistory& old = each->second;
      const auto is_bystander = [&](const auto& entry) { return entry.first != old.culprit; };
      std::erase_if(old.output, is_bystander);
      std::erase_if(old.stacks, is_bystander);
      old.last_look = {};
    }
    ++attempt_;
  }
  worlds_[{attempt_, spawn}].grid.emplace(ranks);
  make_room();
}

void History::add(int spawn, const Activity& activity) {
  WorldHistory& own = world(spawn);
  if (!own.grid) return;
  for (const RankActivity& rank : activity.ranks) {
    own.grid->add(activity.from, rank);
    if (!rank.output.empty()) add_to_tail(own.output[rank.rank], rank.output);
  }
}

bool History::add_stacks(int spawn, const std::vector<RankStatus>& ranks, Duration now) {
  WorldHistory& own = world(spawn);
  bool has_any = false;
  for (const RankStatus& rank : ranks) {
    if (!own.grid || (rank.stack.empty() && rank.why_no_stack.empty())) continue;
    if (rank.rank < 0 || rank.rank >= own.grid->ranks())
      throw ProtocolError("a message names no rank");
    own.stacks[rank.rank] = {rank.stack, rank.why_no_stack, now};
    has_any = true;
  }
  return has_any;
}

void History::add_message(Duration now, std::string text) {
  messages_.push_back({now, std::move(text)});
  if (messages_.size() <= most_messages) return;
  messages_.pop_front();
  ++messages_dropped_;
}

void History::make_room() {
  std::vector<WorldHistory*> others;  // the oldest first
  int64_t size = 0;
  for (auto& [id, each] : worlds_) {
    if (!each.grid || id == WorldId{attempt_, 0}) continue;
    others.push_back(&each);
    size += size_of(*each.grid);
  }
  for (int most = 256; size > room_in_cells && most >= fewest_columns; most /= 2) {
    for (WorldHistory* each : others) {
      if (size <= room_in_cells || each->grid->columns() <= most) continue;
      size -= size_of(*each->grid);
      each->grid->halve();
      size += size_of(*each->grid);
    }
  }
  for (WorldHistory* each : others) {
    if (size <= room_in_cells) break;
    size -= size_of(*each->grid);
    each->grid.reset();
    std::erase_if(each->output, [&](const auto& entry) { return entry.first != each->culprit; });
  }
}

}  // namespace xrun
