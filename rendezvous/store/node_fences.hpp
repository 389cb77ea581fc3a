#pragma once

#include <functional>

#include "rendezvous/store/fence_state.hpp"

namespace xrun {

using SendFrame = std::function<void(const Frame&)>;

// One node's part in every fence. It tells its parent when the first of its ranks and children
// waits, and again when all of them do.
class NodeFences {
 public:
  NodeFences(std::vector<int> local_ranks, int children, SendFrame to_parent)
      : local_ranks_(std::move(local_ranks)),
        children_(children),
        to_parent_(std::move(to_parent)) {}

  void enter(const FenceId& fence, int rank, Entries entries);
  // False if the frame is somebody else's.
  bool from_child(const Frame& frame);
  void answer(const AbsenceQuery& query) const;
  void release(const FenceId& fence) { open_.erase(fence); }

  // The MPI fence that a local rank waits in, if any.
  std::optional<FenceId> mpi_fence_of(int rank) const;

 private:
  FenceState& open(const FenceId& fence);
  void pass_up_if_complete(const FenceId& fence, FenceState& state);

  std::vector<int> local_ranks_;
  int children_;
  SendFrame to_parent_;
  std::map<FenceId, FenceState> open_;
};

}  // namespace xrun
