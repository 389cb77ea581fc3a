#include "launcher/io/folding/printed_passages.hpp"

#include <algorithm>
#include <utility>

namespace xrun {

size_t PrintedPassages::Entry::bytes() const {
  constexpr size_t for_allocations = 128;
  return sizeof(Entry) + for_allocations + passage.size() +
         sizeof(RankSet::Range) * (ranks.ranges().capacity() + late.ranges().capacity());
}

void PrintedPassages::add(Passage passage, RankSet ranks, Clock::time_point now) {
  index_.emplace(passage.hash(), end_);
  const Entry& entry =
      entries_.emplace_back(Entry{std::move(passage), end_, now, std::move(ranks), {}});
  end_ += entry.passage.lines();
  bytes_ += entry.bytes();
}

PrintedPassages::Entry& PrintedPassages::at(int64_t line) {
  return *std::ranges::lower_bound(entries_, line, {}, &Entry::first_line);
}

bool PrintedPassages::may_have(const Passage& passage) const {
  const auto found = index_.lower_bound({passage.hash(), 0});
  return found != index_.end() && found->first == passage.hash();
}

std::optional<int64_t> PrintedPassages::join_first_from(int64_t line, const Passage& passage,
                                                        int rank, Clock::time_point now) {
  const auto found = index_.lower_bound({passage.hash(), line});
  return found == index_.end() ? std::nullopt : join(found->second, passage, rank, now);
}

std::optional<int64_t> PrintedPassages::join_latest(const Passage& passage, int rank,
                                                    Clock::time_point now) {
  const auto after = index_.lower_bound({passage.hash(), end_});
  return after == index_.begin() ? std::nullopt
                                 : join(std::prev(after)->second, passage, rank, now);
}

std::optional<int64_t> PrintedPassages::join(int64_t line, const Passage& passage, int rank,
                                             Clock::time_point now) {
  Entry& entry = at(line);
  if (entry.passage != passage || entry.ranks.contains(rank) ||
      now - entry.last_copy > time_to_remember)
    return std::nullopt;
  bytes_ -= entry.bytes();
  entry.ranks.add(rank);
  entry.late.add(rank);
  entry.last_copy = now;
  bytes_ += entry.bytes();
  with_late_copies_.insert(line);
  return line + passage.lines();
}

std::vector<PrintedPassages::LateCopies> PrintedPassages::take_late_copies() {
  std::vector<LateCopies> all;
  for (const int64_t line : std::exchange(with_late_copies_, {})) {
    Entry& entry = at(line);
    bytes_ -= entry.bytes();
    RankSet ranks = std::exchange(entry.late, {});
    bytes_ += entry.bytes();
    if (all.empty() || all.back().first_line + all.back().lines != line ||
        all.back().ranks != ranks)
      all.push_back({std::move(ranks), line, 0, ""});
    all.back().lines += entry.passage.lines();
    if (all.back().excerpt.empty()) all.back().excerpt = entry.passage.excerpt();
  }
  return all;
}

bool PrintedPassages::forget_oldest() {
  for (; bytes_ > most_bytes; entries_.pop_front()) {
    const Entry& oldest = entries_.front();
    if (!oldest.late.empty()) return false;
    index_.erase({oldest.passage.hash(), oldest.first_line});
    bytes_ -= oldest.bytes();
  }
  return true;
}

}  // namespace xrun
