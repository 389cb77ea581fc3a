#include "worker_lib/collectives/host_route.hpp"

#include "worker_lib/collectives/all_to_all.hpp"
#include "worker_lib/collectives/half_average.hpp"
#include "worker_lib/collectives/many_nodes.hpp"
#include "worker_lib/collectives/one_node.hpp"
#include "worker_lib/collectives/two_nodes.hpp"
#include "worker_lib/kernels/instruction_sets.hpp"

namespace xrun::worker {

TransportNeeds HostRoute::needs(const RankMap& map, int rank, size_t segment_override) {
  const size_t segment = Tuning(map, segment_override).segment;
  if (map.nodes() == 1) return {.slots = {map.size(), segment}};
  const int node = map.node_of(rank);
  TransportNeeds needs{.slots = {map.local_size(node), segment, ManyNodes::stages * segment}};
  if (map.local_rank(rank) != 0) return needs;
  for (const int other : ScheduleBuilder(node, map.nodes()).neighbours())
    needs.neighbours.push_back(map.ranks_on(other)[0]);
  return needs;
}

HostRoute::HostRoute(Transport& transport)
    : transport_(transport),
      ranks_(transport.map().size()),
      kernels_(usable_instruction_sets().front().kernels),
      fusion_(ranks_) {}

void HostRoute::choose_collectives() {
  const Tuning tuning(transport_.map(), transport_.slots().slot_bytes());
  if (transport_.map().nodes() == 1) {
    collectives_ = std::make_unique<OneNode>(transport_.slots(), tuning);
  } else if (ranks_ == 2) {
    collectives_ = std::make_unique<TwoNodes>(transport_, tuning);
  } else {
    collectives_ = std::make_unique<HalfAverage>(std::make_unique<ManyNodes>(transport_, tuning),
                                                 kernels_, ranks_, tuning.segment);
  }
}

inline void HostRoute::begin(const Signature& signature, Call& call) {
  call.kernel = kernels_.find(static_cast<xrun_dtype>(call.signature.dtype),
                              static_cast<xrun_op>(call.signature.op));
  if (call.signature.op == XRUN_AVG) call.divisor = ranks_;
  transport_.begin(signature);
  if (!collectives_) [[unlikely]]
    choose_collectives();
}

size_t HostRoute::compare_counts(const Signature& signature, Call call) {
  begin(signature, call);
  return AllToAll(transport_, *collectives_).compare_counts(call);
}

void HostRoute::run(const Signature& signature, Call call) {
  begin(signature, call);
  if (is_alltoall(call.signature.kind)) return AllToAll(transport_, *collectives_).run(call);
  collectives_->run(call);
}

void HostRoute::run_group(const Signature& signature, std::span<const Call> calls) {
  fusion_.run(calls, [&](const Call& call) { run(signature, call); });
}

}  // namespace xrun::worker
