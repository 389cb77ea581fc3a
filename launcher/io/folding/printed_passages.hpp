#pragma once

#include <deque>
#include <set>
#include <vector>

#include "common/text/duration.hpp"
#include "launcher/io/folding/passage.hpp"

namespace xrun {

// Remembers what has lately been printed, so that a late copy can be counted and left out.
class PrintedPassages {
 public:
  static constexpr size_t most_bytes = 4 << 20;
  static constexpr Duration time_to_remember = 60s;  // after the last copy

  // These ranks too have written these printed lines, which are numbered from 0.
  struct LateCopies {
    RankSet ranks;
    int64_t first_line = 0;
    int lines = 0;
    std::string excerpt;
  };

  // The number of the next line.
  int64_t end() const { return end_; }
  void add(Passage passage, RankSet ranks, Clock::time_point now);
  bool may_have(const Passage& passage) const;
  // Each counts the rank in if there is such a copy, and gives the number of the line after it.
  std::optional<int64_t> join_first_from(int64_t line, const Passage& passage, int rank,
                                         Clock::time_point now);
  std::optional<int64_t> join_latest(const Passage& passage, int rank, Clock::time_point now);

  bool has_late_copies() const { return !with_late_copies_.empty(); }
  std::vector<LateCopies> take_late_copies();
  // Makes room, but gives up and returns false where that would lose late copies.
  bool forget_oldest();

 private:
  struct Entry {
    Passage passage;
    int64_t first_line = 0;
    Clock::time_point last_copy;
    RankSet ranks;
    RankSet late;  // those of them that have yet to be told of

    size_t bytes() const;
  };

  Entry& at(int64_t line);
  std::optional<int64_t> join(int64_t line, const Passage& passage, int rank,
                              Clock::time_point now);

  std::deque<Entry> entries_;
  std::set<std::pair<size_t, int64_t>> index_;  // of hashes and first lines
  std::set<int64_t> with_late_copies_;
  int64_t end_ = 0;
  size_t bytes_ = 0;
};

}  // namespace xrun
