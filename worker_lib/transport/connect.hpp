#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "common/text/duration.hpp"
#include "worker_lib/transport/interface/transport.hpp"

namespace xrun::worker {

class Switchboard;
class Watchdog;

// A transport between processes, which can also tell how its neighbours are doing.
class ConnectedTransport : public Transport {
 public:
  // Any thread. A rank that this one is connected to, and that has finalized or ended.
  virtual std::optional<int> departed_neighbour() const = 0;
  // Any thread. Ranks that share memory tell each other how many calls their GPUs have done.
  virtual void publish_gpu_progress(uint64_t call) = 0;
  virtual std::optional<int> neighbour_whose_gpu_is_before(uint64_t call) const = 0;
};

// It is asked again if some ranks turn out to be unable to share memory, which changes the map.
using NeedsOf =
    std::function<TransportNeeds(const RankMap& map, int rank, size_t segment_override)>;

// Connects a world of several ranks, by shared memory within a node and TCP between nodes, and
// waits for them all. On every rank, `needs_of` is given rank 0's `segment_override`.
std::unique_ptr<ConnectedTransport> connect_ranks(const Watchdog& watchdog,
                                                  Switchboard& switchboard, size_t segment_override,
                                                  const NeedsOf& needs_of);

// The same for a part of that world. It connects in its first call, and waits for nobody before.
std::unique_ptr<ConnectedTransport> connect_when_needed(const Watchdog& watchdog,
                                                        Switchboard& switchboard,
                                                        const NeedsOf& needs_of);

}  // namespace xrun::worker
