#include "rendezvous/store/fence_state.hpp"

namespace xrun {

FenceState::FenceState(int size) {
  for (int rank = 0; rank < size; ++rank) absent_.insert(absent_.end(), rank);
}

bool FenceState::arrive(int rank, Entries entries) {
  if (absent_.erase(rank) == 0) return false;
  entries_.merge(entries);
  return true;
}

void FenceState::subtree_arrives(Entries entries) {
  --absent_subtrees_;
  entries_.merge(entries);
}

}  // namespace xrun
