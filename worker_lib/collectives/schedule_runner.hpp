#pragma once

#include "common/rank_map.hpp"
#include "worker_lib/collectives/schedule.hpp"
#include "worker_lib/core/call.hpp"

namespace xrun::worker {

// Carries out one node's schedules, and reduces what arrives while the rest is on its way.
class ScheduleRunner {
 public:
  ScheduleRunner(PointToPoint& network, const RankMap& map, int node)
      : network_(network), map_(map), node_(node) {}

  // `call` supplies only the kernel and the element size. `in` may be `out`. A transfer that sends
  // and reduces the same bytes must not be longer than Consumer::piece_bytes.
  void run(const Schedule& schedule, const Call& call, const char* in, char* out) const;

 private:
  PointToPoint& network_;
  const RankMap& map_;
  int node_;
};

}  // namespace xrun::worker
