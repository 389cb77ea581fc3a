#pragma once

#include "worker_lib/collectives/tuning.hpp"
#include "worker_lib/transport/shared_memory.hpp"

namespace xrun::worker {

// Collectives when all ranks share a node. The first step of each is its exchange of signatures.
class OneNode : public Collectives {
 public:
  OneNode(SharedMemory& exchange, const Tuning& tuning) : exchange_(exchange), tuning_(tuning) {}

  void run(const Call& call) override;

 private:
  void allreduce_in_one_step(const Call& call);
  void allreduce_in_slices(const Call& call);
  void broadcast(const Call& call);
  void allgather(const Call& call);
  void reduce_scatter(const Call& call);

  SharedMemory& exchange_;
  Tuning tuning_;
};

}  // namespace xrun::worker
