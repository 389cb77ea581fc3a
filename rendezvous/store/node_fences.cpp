#include "rendezvous/store/node_fences.hpp"

#include <utility>

namespace xrun {

void NodeFences::enter(const FenceId& fence, int rank, Entries entries) {
  FenceState& state = open(fence);
  if (state.arrive(rank, std::move(entries))) pass_up_if_complete(fence, state);
}

bool NodeFences::from_child(const Frame& frame) {
  if (frame.type == FenceOpened::type) {
    open(decode<FenceOpened>(frame).fence);
    return true;
  }
  if (frame.type != FenceArrival::type) return false;
  auto arrival = decode<FenceArrival>(frame);
  FenceState& state = open(arrival.fence);
  state.subtree_arrives(std::move(arrival.entries));
  pass_up_if_complete(arrival.fence, state);
  return true;
}

void NodeFences::answer(const AbsenceQuery& query) const {
  const auto found = open_.find(query.fence);
  const Absent absent{query.fence,
                      found == open_.end() ? local_ranks_ : found->second.absent_ranks()};
  if (!absent.ranks.empty()) to_parent_(encode(absent));
}

std::optional<FenceId> NodeFences::mpi_fence_of(int rank) const {
  for (const auto& [fence, state] : open_) {
    if (fence.scope.is_mpi() && !state.awaits(rank)) return fence;
  }
  return std::nullopt;
}

FenceState& NodeFences::open(const FenceId& fence) {
  const auto [found, is_new] = open_.try_emplace(fence, local_ranks_, children_);
  if (is_new) to_parent_(encode(FenceOpened{fence}));
  return found->second;
}

void NodeFences::pass_up_if_complete(const FenceId& fence, FenceState& state) {
  if (state.is_complete())
    to_parent_(encode(FenceArrival{fence, std::exchange(state.entries(), {})}));
}

}  // namespace xrun
