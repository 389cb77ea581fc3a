#pragma once

#include <compare>
#include <cstddef>
#include <initializer_list>
#include <tuple>
#include <vector>

namespace xrun {

// Ranks or nodes, kept as ranges, so that most of a large job takes a few bytes.
class RankSet {
 public:
  struct Range {
    int first = 0;
    int last = 0;

    auto operator<=>(const Range&) const = default;
    static auto fields(auto& m) { return std::tie(m.first, m.last); }
  };

  RankSet() = default;
  RankSet(std::initializer_list<int> ranks);
  // 0 to size - 1.
  static RankSet all(int size);
  // They may overlap and be in any order, in which adding them one by one would be slow.
  static RankSet from(std::vector<Range> ranges);

  void add(int rank);
  void add(const RankSet& other);
  RankSet without(const RankSet& other) const;
  RankSet within(const RankSet& other) const { return without(without(other)); }

  bool empty() const { return ranges_.empty(); }
  int size() const;
  bool contains(int rank) const;
  // Whether it is well formed, and has none beyond 0 to size - 1.
  bool is_within(int size) const;
  int front() const { return ranges_.front().first; }
  int back() const { return ranges_.back().last; }
  const std::vector<Range>& ranges() const { return ranges_; }
  // Ascending.
  std::vector<int> list() const;

  bool operator==(const RankSet&) const = default;
  static auto fields(auto& m) { return std::tie(m.ranges_); }

 private:
  void extend(Range range);

  std::vector<Range> ranges_;  // ascending, with gaps between them
};

}  // namespace xrun
