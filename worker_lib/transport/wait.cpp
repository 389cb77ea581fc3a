#include "worker_lib/transport/wait.hpp"

#include <sched.h>

namespace xrun::worker {
namespace {

// Waking a sleeper costs tens of microseconds, which is worth a core that nobody else wants.
constexpr auto yield_time_with_spare_cores = 1ms;
constexpr int yields_without_spare_cores = 16;

}  // namespace

bool Wait::yield() {
  if (detector_.is_running()) return false;
  const Clock::time_point now = Clock::now();
  if (yields_++ == 0) first_yield_ = now;
  if (watchdog_.cores_to_spare_ ? now - first_yield_ > yield_time_with_spare_cores
                                : yields_ > yields_without_spare_cores) {
    return false;
  }
  sched_yield();
  return true;
}

void Wait::check(int peer) {
  const World& world = watchdog_.world_;
  watchdog_.journal_.await(world.job_rank(peer));
  const Signature& call = watchdog_.call_;
  detector_.check(
      world,
      call.is_init() ? StallDetector::Limit::for_init(world)
                     : StallDetector::Limit::for_calls(world, watchdog_.stall_timeout_),
      [&] {
        return StallDetector::Awaited{peer, world.name_of(peer), world.activity_of(call)};
      });
}

bool Wait::sleep_on(std::span<pollfd> descriptors, int peer) {
  if (poll(descriptors.data(), descriptors.size(), slice.count()) > 0) return true;
  check(peer);
  return false;
}

}  // namespace xrun::worker
