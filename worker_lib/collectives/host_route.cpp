#include "worker_lib/collectives/host_route.hpp"

#include "worker_lib/collectives/half_average.hpp"
#include "worker_lib/collectives/many_nodes.hpp"
#include "worker_lib/collectives/one_node.hpp"
#include "worker_lib/kernels/instruction_sets.hpp"

namespace xrun::worker {

TransportNeeds HostRoute::needs(const RankMap& map, int rank, size_t segment_override) {
  const size_t segment = Tuning(map, segment_override).segment;
  if (map.nodes() == 1) return {.slots = {map.size(), segment}};
  const int node = map.node_of(rank);
  return {.slots = {map.local_size(node), segment, ManyNodes::stages * segment},
          .neighbours = ScheduleBuilder(node, map.nodes()).neighbours()};
}

HostRoute::HostRoute(Transport& transport)
    : transport_(transport),
      ranks_(transport.map().size()),
      kernels_(usable_instruction_sets().front().kernels) {
  const Tuning tuning(transport.map(), transport.slots().slot_bytes());
  if (transport.map().nodes() == 1) {
    collectives_ = std::make_unique<OneNode>(transport.slots(), tuning);
  } else {
    collectives_ = std::make_unique<HalfAverage>(std::make_unique<ManyNodes>(transport, tuning),
                                                 kernels_, ranks_, tuning.segment);
  }
}

void HostRoute::run(const Signature& signature, Call call) {
  call.kernel = kernels_.find(static_cast<xrun_dtype>(call.signature.dtype),
                              static_cast<xrun_op>(call.signature.op));
  if (call.signature.op == XRUN_AVG) call.divisor = ranks_;
  transport_.begin(signature);
  collectives_->run(call);
}

}  // namespace xrun::worker
