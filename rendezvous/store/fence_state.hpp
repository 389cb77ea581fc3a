#pragma once

#include <set>
#include <span>

#include "rendezvous/protocol/store_messages.hpp"

namespace xrun {

// One fence, where its arrivals are gathered: who has yet to come, and what the others brought.
class FenceState {
 public:
  // It waits for these ranks one by one, and for so many subtrees that each arrive as a whole.
  FenceState(std::span<const int> ranks, int subtrees)
      : absent_(ranks.begin(), ranks.end()), absent_subtrees_(subtrees) {}
  // It waits for ranks 0 to `size` - 1.
  explicit FenceState(int size);

  // False, with no effect, if the rank is not awaited or has arrived before.
  bool arrive(int rank, Entries entries = {});
  void subtree_arrives(Entries entries);

  bool is_complete() const { return absent_.empty() && absent_subtrees_ == 0; }
  bool awaits(int rank) const { return absent_.contains(rank); }
  std::vector<int> absent_ranks() const { return {absent_.begin(), absent_.end()}; }
  // Of two values for one key, the first to arrive is kept.
  Entries& entries() { return entries_; }

 private:
  std::set<int> absent_;
  int absent_subtrees_ = 0;
  Entries entries_;
};

}  // namespace xrun
