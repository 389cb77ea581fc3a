#pragma once

#include "worker_lib/collectives/inbox_reducer.hpp"
#include "worker_lib/collectives/tuning.hpp"

namespace xrun::worker {

// Collectives when all ranks share a node. The first step of each is its exchange of signatures.
class OneNode : public Collectives {
 public:
  OneNode(SharedSlots& slots, const Tuning& tuning)
      : slots_(slots), inboxes_(slots), tuning_(tuning) {}

  void run(const Call& call) override;

 private:
  void eager_allreduce(const Call& call);
  void allreduce_in_slices(const Call& call);
  size_t one_way_piece(const Call& call) const;
  void reduce_on_root(const Call& call);
  void broadcast(const Call& call);
  void allgather(const Call& call);
  void reduce_scatter(const Call& call);

  SharedSlots& slots_;
  InboxReducer inboxes_;
  Tuning tuning_;
};

}  // namespace xrun::worker
