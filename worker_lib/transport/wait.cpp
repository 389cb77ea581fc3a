#include "worker_lib/transport/wait.hpp"

#include <sched.h>

#include "common/net/socket.hpp"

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
  record_.start_clock(watchdog_.call_, now);
  if (watchdog_.cores_to_spare_ ? now - first_yield_ > yield_time_with_spare_cores
                                : yields_ > yields_without_spare_cores) {
    return false;
  }
  sched_yield();
  return true;
}

void Wait::check(int peer, int socket) {
  const World& world = watchdog_.world_;
  const Signature& call = watchdog_.call_;
  const auto limit = call.is_init()
                         ? StallDetector::Limit::for_init(world)
                         : StallDetector::Limit::for_calls(world, watchdog_.stall_timeout_);
  record_.note(call, peer,
               !call.is_init() && !call.on_gpu && !limit.is_part_of_a_plan() &&
                   (call.kind != Kind::send || is_full_until_peer_reads(socket)));
  detector_.check(world, limit, [&] {
    const int culprit = peer == Signature::any_rank ? world.rank : peer;
    return StallDetector::Awaited{culprit, world.name_of(peer), world.activity_of(call)};
  });
}

bool Wait::sleep_on(std::span<pollfd> descriptors, int peer) {
  record_.start_clock(watchdog_.call_, Clock::now());
  if (poll(descriptors.data(), descriptors.size(), slice.count()) > 0) return true;
  check(peer);
  return false;
}

}  // namespace xrun::worker
