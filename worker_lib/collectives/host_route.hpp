#pragma once

#include <memory>

#include "worker_lib/collectives/fusion.hpp"
#include "worker_lib/transport/interface/transport.hpp"

namespace xrun::worker {

// Collectives on host memory, among several ranks. One thread uses it at a time.
class HostRoute {
 public:
  // `segment_override` is that of Tuning.
  static TransportNeeds needs(const RankMap& map, int rank, size_t segment_override);

  // The transport gives what needs() asked for.
  explicit HostRoute(Transport& transport);

  // Ranks compare `signature`. `call` may be a part of that call, or empty to compare and no more.
  void run(const Signature& signature, Call call);
  // The collectives of a group, of which there is at least one.
  void run_group(const Signature& signature, std::span<const Call> calls);
  // Of an alltoallv whose data goes another way. Gives the longest block of any rank.
  size_t compare_counts(const Signature& signature, Call call);

 private:
  void begin(const Signature& signature, Call& call);
  void choose_collectives();

  Transport& transport_;
  int ranks_;
  Kernels kernels_;
  std::unique_ptr<Collectives> collectives_;  // from the first call
  Fusion fusion_;
};

}  // namespace xrun::worker
