#pragma once

#include <vector>

#include "common/rank_map.hpp"
#include "worker_lib/transport/interface/point_to_point.hpp"
#include "worker_lib/transport/interface/shared_slots.hpp"

namespace xrun::worker {

// What one rank's algorithms ask of a transport.
struct TransportNeeds {
  SharedSlots::Layout slots;
  std::vector<int> neighbours;  // the nodes that its leader talks to, which must name it too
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

  // From now on, steps and messages carry this signature.
  virtual void begin(const Signature& call) = 0;
  virtual SharedSlots& slots() = 0;
  // Only where there are several nodes. Only a leader may send or receive.
  virtual PointToPoint& network() = 0;
};

}  // namespace xrun::worker
