#include "common/rank_set.hpp"

#include <algorithm>
#include <iterator>

namespace xrun {

RankSet::RankSet(std::initializer_list<int> ranks) {
  for (const int rank : ranks) add(rank);
}

RankSet RankSet::all(int size) { return size > 0 ? from({{0, size - 1}}) : RankSet(); }

RankSet RankSet::from(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  RankSet set;
  for (const Range& range : ranges) set.extend(range);
  return set;
}

// With a range that begins no earlier than the last one does.
void RankSet::extend(Range range) {
  if (empty() || back() < range.first - 1) ranges_.push_back(range);
  ranges_.back().last = std::max(back(), range.last);
}

void RankSet::add(int rank) {
  empty() || rank > back() ? extend({rank, rank}) : add(from({{rank, rank}}));
}

void RankSet::add(const RankSet& other) {
  if (other.empty()) return;
  // Sets mostly grow at their end, and what lies before the new ranges stays as it is.
  const auto untouched = std::ranges::partition_point(
      ranges_, [&](const Range& range) { return range.last < other.front() - 1; });
  std::vector<Range> rest;
  std::merge(untouched, ranges_.end(), other.ranges_.begin(), other.ranges_.end(),
             std::back_inserter(rest));
  ranges_.erase(untouched, ranges_.end());
  for (const Range& range : rest) extend(range);
}

RankSet RankSet::without(const RankSet& other) const {
  RankSet left;
  for (Range range : ranges_) {
    auto cut = std::ranges::lower_bound(other.ranges_, range.first, {}, &Range::last);
    for (; cut != other.ranges_.end() && cut->first <= range.last; ++cut) {
      if (cut->first > range.first) left.ranges_.push_back({range.first, cut->first - 1});
      range.first = cut->last + 1;
    }
    if (range.first <= range.last) left.ranges_.push_back(range);
  }
  return left;
}

int RankSet::size() const {
  int count = 0;
  for (const Range& range : ranges_) count += range.last - range.first + 1;
  return count;
}

bool RankSet::contains(int rank) const {
  const auto found = std::ranges::lower_bound(ranges_, rank, {}, &Range::last);
  return found != ranges_.end() && found->first <= rank;
}

bool RankSet::is_within(int size) const {
  int previous = -2;
  return std::ranges::all_of(ranges_, [&](const Range& range) {
    const bool fits = range.first > previous + 1 && range.first <= range.last && range.last < size;
    previous = range.last;
    return fits;
  });
}

std::vector<int> RankSet::list() const {
  std::vector<int> ranks;
  for (const Range& range : ranges_) {
    for (int rank = range.first; rank <= range.last; ++rank) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace xrun
