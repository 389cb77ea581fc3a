#pragma once

#include "worker_lib/collectives/schedule.hpp"
#include "worker_lib/core/call.hpp"

namespace xrun::worker {

// Carries out one node's schedules, and reduces what arrives while the rest is on its way.
class ScheduleRunner {
 public:
  ScheduleRunner(PointToPoint& network, int node) : network_(network), node_(node) {}

  // `call` supplies only the kernel and the element size. `in` may be `out`. A transfer that sends
  // and reduces the same bytes must not be longer than Consumer::piece_bytes.
  void run(const Schedule& schedule, const Call& call, const char* in, char* out) const;

 private:
  PointToPoint& network_;
  int node_;
};

}  // namespace xrun::worker
