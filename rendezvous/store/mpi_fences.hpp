#pragma once

#include "rendezvous/store/node_fences.hpp"

namespace xrun {

// MPI's ranks have protocols of their own, so the tree only carries their fences.
class MpiFences {
 public:
  // `fences` must outlive this. `on_join` is called at a rank's first fence.
  MpiFences(NodeFences& fences, std::function<void(int rank)> on_join)
      : fences_(fences), on_join_(std::move(on_join)) {}

  void enter(const FenceId& fence, int rank, Entries entries);
  void on_release(std::function<void(FenceRelease)> take) { on_release_ = std::move(take); }
  void release(FenceRelease release) const { on_release_(std::move(release)); }
  bool has_joined(int rank) const { return joined_.contains(rank); }

 private:
  NodeFences& fences_;
  std::function<void(int rank)> on_join_;
  std::function<void(FenceRelease)> on_release_;
  std::set<int> joined_;
};

}  // namespace xrun
