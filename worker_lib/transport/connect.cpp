#include "worker_lib/transport/connect.hpp"

#include "worker_lib/transport/bootstrap.hpp"
#include "worker_lib/transport/shared_memory.hpp"

namespace xrun::worker {
namespace {

class MemoryAndTcp final : public ConnectedTransport {
 public:
  MemoryAndTcp(const World& world, Duration stall_timeout)
      : place_(world), watchdog_(world, stall_timeout) {}

  // False, on every rank, if the groups had to change.
  bool try_to_connect(const World& world, size_t segment_override, const NeedsOf& needs_of) {
    memory_.reset();
    memory_file_.reset();
    Bootstrap bootstrap(world, place_, watchdog_, segment_override);
    const TransportNeeds needs = needs_of(place_.map, place_.rank, bootstrap.segment_override());
    std::optional<std::string> problem;
    try {
      bootstrap.share_memory(SharedMemory::file_bytes(needs.slots), memory_file_);
      memory_.emplace(memory_file_.get(), needs.slots, place_, watchdog_);
    } catch (const NoSharedMemory& error) {
      problem = error.what();
    }
    if (std::optional<RankMap> groups = bootstrap.agree_on_memory(problem)) {
      place_ = Place(std::move(*groups), world.rank);
      return false;
    }
    if (place_.nodes() > 1) {
      network_.emplace(bootstrap.connect_leaders(needs.neighbours), world, place_, watchdog_);
    }
    return true;
  }

  const RankMap& map() const override { return place_.map; }
  int rank() const override { return place_.rank; }
  void begin(const Signature& call) override { watchdog_.begin(call); }
  SharedSlots& slots() override { return *memory_; }
  PointToPoint& network() override { return network_.value(); }

  std::optional<int> departed_neighbour() const override {
    const std::optional<int> on_node = memory_->departed_rank();
    return on_node || !network_ ? on_node : network_->departed_leader();
  }
  void publish_gpu_progress(uint64_t call) override { memory_->publish_gpu_progress(call); }
  std::optional<int> neighbour_whose_gpu_is_before(uint64_t call) const override {
    return memory_->rank_whose_gpu_is_before(call);
  }
  void close() override {
    if (network_) network_->close();
  }

 private:
  Place place_;
  Watchdog watchdog_;
  Fd memory_file_;
  std::optional<SharedMemory> memory_;
  std::optional<TcpNetwork> network_;
};

}  // namespace

std::unique_ptr<ConnectedTransport> connect_ranks(const World& world, Duration stall_timeout,
                                                  size_t segment_override,
                                                  const NeedsOf& needs_of) {
  auto transport = std::make_unique<MemoryAndTcp>(world, stall_timeout);
  while (!transport->try_to_connect(world, segment_override, needs_of)) {
  }
  return transport;
}

}  // namespace xrun::worker
