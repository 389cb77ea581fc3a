#pragma once

#include "worker_lib/transport/shared_memory.hpp"
#include "worker_lib/transport/tcp_network.hpp"

namespace xrun::worker {

// Collectives on host memory, in a world of several ranks. One thread uses it at a time.
class HostRoute {
 public:
  // Waits for all ranks.
  HostRoute(const World& world, Duration stall_timeout, const Environment& environment);

  // Ranks compare `signature`. `call` may be a part of that call, or empty to compare and no more.
  void run(const Signature& signature, Call call) {
    call.kernel = kernels_.find(static_cast<xrun_dtype>(call.signature.dtype),
                                static_cast<xrun_op>(call.signature.op));
    if (call.signature.op == XRUN_AVG) call.divisor = ranks_;
    watchdog_.begin(signature);
    collectives_->run(call);
  }

  // Any thread. A rank that this one is connected to, and that has finalized or ended.
  std::optional<int> departed_neighbour() const;
  // Any thread. Ranks that share memory tell each other the last call that their GPUs have done.
  void publish_gpu_progress(uint64_t call) { exchange_->publish_gpu_progress(call); }
  std::optional<int> neighbour_whose_gpu_is_before(uint64_t call) const {
    return exchange_->rank_whose_gpu_is_before(call);
  }
  int ranks_sharing_memory() const { return place_.local_size(); }
  // In a forked child.
  void close();

 private:
  bool try_to_connect(const World& world, size_t segment_override);

  int ranks_;
  // Its nodes are the groups that share memory: the world's, or single ranks where they cannot.
  Place place_;
  Watchdog watchdog_;
  Kernels kernels_;
  Fd memory_;
  std::optional<SharedMemory> exchange_;
  std::optional<TcpNetwork> network_;
  std::unique_ptr<Collectives> collectives_;
};

}  // namespace xrun::worker
