#include "worker_lib/transport/connect.hpp"

#include "common/error.hpp"
#include "worker_lib/transport/bootstrap.hpp"
#include "worker_lib/transport/shared_memory.hpp"
#include "worker_lib/transport/tcp_network.hpp"
#include "worker_lib/transport/wait.hpp"

namespace xrun::worker {
namespace {

class MemoryAndTcp final : public ConnectedTransport {
 public:
  MemoryAndTcp(Place place, const Watchdog& watchdog, Switchboard& switchboard, NeedsOf needs_of)
      : place_(std::move(place)),
        watchdog_(watchdog),
        switchboard_(switchboard),
        needs_of_(std::move(needs_of)),
        network_(switchboard, watchdog_) {}

  // False, on every rank, if the groups had to change.
  bool try_to_connect(size_t segment_override) {
    memory_.reset();
    memory_file_.reset();
    Bootstrap bootstrap(watchdog_.world(), place_, watchdog_, switchboard_, segment_override);
    const TransportNeeds wanted = needs();
    std::optional<std::string> problem;
    try {
      bootstrap.share_memory(SharedMemory::file_bytes(wanted.slots), memory_file_);
      memory_.emplace(memory_file_.get(), wanted.slots, place_, watchdog_);
    } catch (const NoSharedMemory& error) {
      problem = error.what();
    }
    if (std::optional<RankMap> groups = bootstrap.agree_on_memory(problem)) {
      place_ = Place(std::move(*groups), place_.rank);
      return false;
    }
    network_.connect(wanted.neighbours);
    return true;
  }

  const RankMap& map() const override { return place_.map; }
  int rank() const override { return place_.rank; }
  void begin(const Signature& call) override {
    watchdog_.begin(call);
    if (!memory_) [[unlikely]]
      share_memory_in_part();
  }
  void report_other_count(int sender, size_t sent, size_t expected) const override {
    watchdog_.report_other_count(sender, sent, expected);
  }
  SharedSlots& slots() override { return *memory_; }
  PointToPoint& network() override { return network_; }

  std::optional<int> departed_neighbour() const override {
    const std::optional<int> on_node = memory_->departed_rank();
    return on_node ? on_node : network_.departed_peer();
  }
  void publish_gpu_progress(uint64_t call) override { memory_->publish_gpu_progress(call); }
  std::optional<int> neighbour_whose_gpu_is_before(uint64_t call) const override {
    return memory_->rank_whose_gpu_is_before(call);
  }

 private:
  TransportNeeds needs() const {
    return needs_of_(place_.map, place_.rank, switchboard_.segment_override());
  }

  // The job's ranks have shown that they can. Each answers once it has mapped the memory, since
  // only from then on does the memory tell when it leaves.
  void share_memory_in_part() {
    constexpr auto purpose = Switchboard::Purpose::memory;
    const SharedSlots::Layout layout = needs().slots;
    const std::span<const int> ranks = place_.map.ranks_on(place_.node);
    if (place_.local_rank != 0) {
      const Socket leader = switchboard_.dial(watchdog_, ranks[0], purpose);
      if (!leader) watchdog_.report_departure(ranks[0]);
      await_word(*leader, ranks[0]);
      memory_file_ = take_memory(leader->get());
      memory_.emplace(memory_file_.get(), layout, place_, watchdog_);
      send(leader->get(), "", 1, MSG_NOSIGNAL);
      return;
    }
    if (ranks.size() > 1) memory_file_ = make_shared_memory(SharedMemory::file_bytes(layout));
    memory_.emplace(memory_file_.get(), layout, place_, watchdog_);
    for (const int peer : ranks.subspan(1)) {
      const Socket member = switchboard_.answer(watchdog_, peer, purpose);
      give_memory(member->get(), memory_file_.get());
      await_word(*member, peer);
    }
  }

  void await_word(const UninheritedFd& socket, int peer) const {
    pollfd readable{socket.get(), POLLIN, 0};
    for (Wait wait(watchdog_, 0); !wait.sleep_on({&readable, 1}, peer);) continue;
    char first = 0;
    if (recv(socket.get(), &first, 1, MSG_PEEK) <= 0) watchdog_.report_departure(peer);
  }

  Place place_;
  Watchdog watchdog_;
  Switchboard& switchboard_;
  NeedsOf needs_of_;
  Fd memory_file_;
  std::optional<SharedMemory> memory_;
  TcpNetwork network_;
};

}  // namespace

std::unique_ptr<ConnectedTransport> connect_ranks(const Watchdog& watchdog,
                                                  Switchboard& switchboard, size_t segment_override,
                                                  const NeedsOf& needs_of) {
  const Place& nodes = watchdog.world();
  auto transport = std::make_unique<MemoryAndTcp>(nodes, watchdog, switchboard, needs_of);
  while (!transport->try_to_connect(segment_override)) continue;
  return transport;
}

std::unique_ptr<ConnectedTransport> connect_when_needed(const Watchdog& watchdog,
                                                        Switchboard& switchboard,
                                                        const NeedsOf& needs_of) {
  const World& part = watchdog.world();
  Place groups(map_of_part(switchboard.groups().map, part.job_ranks), part.rank);
  return std::make_unique<MemoryAndTcp>(std::move(groups), watchdog, switchboard, needs_of);
}

}  // namespace xrun::worker
