#pragma once

#include <vector>

#include "common/rank_map.hpp"
#include "worker_lib/transport/interface/point_to_point.hpp"
#include "worker_lib/transport/interface/shared_slots.hpp"

namespace xrun::worker {

// What one rank's algorithms ask of a transport.
struct TransportNeeds {
  SharedSlots::Layout slots;
  // The ranks that every call may need, and that name this one too. xrun_init connects them.
  std::vector<int> neighbours;
};

// One rank's way to the others, and all that an algorithm sees of them. One thread uses it at a
// time.
class Transport {
 public:
  virtual ~Transport() = default;

  // Its nodes are the groups that share memory: the world's nodes, or single ranks where that is
  // denied. The first rank of each is its leader.
  virtual const RankMap& map() const = 0;
  virtual int rank() const = 0;

  // From now on, steps and messages carry this signature. What follows needs one call of it.
  virtual void begin(const Signature& call) = 0;
  virtual SharedSlots& slots() = 0;
  // Fails the call: the rank sends `sent` elements to this one, which expects another number.
  [[noreturn]] virtual void report_other_count(int sender, size_t sent, size_t expected) const = 0;
  // Only where there are several nodes.
  virtual PointToPoint& network() = 0;
};

}  // namespace xrun::worker
