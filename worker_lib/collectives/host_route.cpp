#include "worker_lib/collectives/host_route.hpp"

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "worker_lib/collectives/half_average.hpp"
#include "worker_lib/collectives/many_nodes.hpp"
#include "worker_lib/collectives/one_node.hpp"
#include "worker_lib/kernels/instruction_sets.hpp"
#include "worker_lib/transport/bootstrap.hpp"

namespace xrun::worker {
namespace {

size_t read_segment_override(const Environment& environment) {
  constexpr int largest = 64 << 20;
  const std::optional<std::string> text = lookup(environment, "XRUN_OPT_SEGMENT_BYTES");
  const std::optional<int> bytes = text ? parse_int(*text, 1, largest) : 0;
  if (!bytes) fail("XRUN_OPT_SEGMENT_BYTES takes 1 to {}, not {}", largest, quote(*text));
  return *bytes;
}

}  // namespace

HostRoute::HostRoute(const World& world, Duration stall_timeout, const Environment& environment)
    : ranks_(world.size()),
      place_(world),
      watchdog_(world, stall_timeout),
      kernels_(usable_instruction_sets().front().kernels) {
  while (!try_to_connect(world, read_segment_override(environment))) {
    exchange_.reset();
    memory_.reset();
  }
}

// False, on every rank, if the groups had to change.
bool HostRoute::try_to_connect(const World& world, size_t segment_override) {
  Bootstrap bootstrap(world, place_, watchdog_, segment_override);
  const Tuning tuning(place_.map, bootstrap.segment_override());
  const bool one_node = place_.nodes() == 1;
  const SharedMemory::Layout layout{place_.local_size(), tuning.segment,
                                    one_node ? 0 : ManyNodes::stages * tuning.segment};
  std::optional<std::string> problem;
  try {
    bootstrap.share_memory(layout.total_bytes(), memory_);
    exchange_.emplace(memory_.get(), layout, place_, watchdog_);
  } catch (const NoSharedMemory& error) {
    problem = error.what();
  }
  if (std::optional<RankMap> groups = bootstrap.agree_on_memory(problem)) {
    place_ = Place(std::move(*groups), world.rank);
    return false;
  }
  if (one_node) {
    collectives_ = std::make_unique<OneNode>(*exchange_, tuning);
  } else {
    network_.emplace(bootstrap.connect_leaders(), world, place_, watchdog_);
    collectives_ = std::make_unique<HalfAverage>(
        std::make_unique<ManyNodes>(*exchange_, *network_, place_, tuning), kernels_, world.size(),
        tuning.segment);
  }
  return true;
}

std::optional<int> HostRoute::departed_neighbour() const {
  const std::optional<int> on_node = exchange_->departed_rank();
  return on_node || !network_ ? on_node : network_->departed_leader();
}

void HostRoute::close() {
  if (network_) network_->close();
}

}  // namespace xrun::worker
