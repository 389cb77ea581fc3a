#include "worker_lib/watchdog.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>

namespace xrun::worker {
namespace {

// Waking a sleeper costs tens of microseconds, which is worth a core that nobody else wants.
constexpr auto yield_time_with_spare_cores = 1ms;
constexpr int yields_without_spare_cores = 16;
constexpr Duration warn_in_init_after = 10s;
constexpr Duration warn_in_call_after = 60s;

}  // namespace

Watchdog::Watchdog(const World& world, Duration stall_timeout)
    : world_(world),
      stall_timeout_(stall_timeout),
      cores_to_spare_(world.rendezvous && world.rendezvous->welcome().cores_to_spare) {}

std::string Watchdog::activity() const {
  if (call_.sequence == 0) return "xrun_init";
  return fmt::format("call {}, {}", call_.sequence, describe(call_));
}

void Watchdog::report_mismatch(const Signature& theirs, int peer) const {
  throw Fault(AbortCause::mismatch, peer,
              fmt::format("ranks disagree on call {}: {} calls {} but {} calls {}", call_.sequence,
                          world_.name_of(world_.rank), describe(call_), world_.name_of(peer),
                          describe(theirs)));
}

void Watchdog::report_departure(int peer) const {
  throw Fault(
      AbortCause::peer_left, peer,
      fmt::format("{} left while others wait for it in {}", world_.name_of(peer), activity()));
}

bool Wait::yield() {
  if (waited_ > 0s) return false;
  const Clock::time_point now = Clock::now();
  if (yields_++ == 0) mark_ = now;
  if (watchdog_.cores_to_spare_ ? now - mark_ > yield_time_with_spare_cores
                                : yields_ > yields_without_spare_cores) {
    return false;
  }
  sched_yield();
  return true;
}

void Wait::check(int peer) {
  const World& world = watchdog_.world_;
  world.rendezvous->check_for_abort();

  // A long gap means that this process was suspended, which is not the peer's fault.
  const Clock::time_point now = Clock::now();
  waited_ += std::min<Clock::duration>(now - std::exchange(mark_, now), 5 * slice);
  const bool in_init = watchdog_.call_.sequence == 0;
  const Duration limit =
      in_init ? world.rendezvous->welcome().init_timeout : watchdog_.stall_timeout_;
  const Duration warn_after = in_init ? warn_in_init_after : warn_in_call_after;
  const auto account = [&](Duration time) {
    return fmt::format("{} has waited {} for {} in {}", world.name_of(world.rank),
                       format_duration(time), world.name_of(peer), watchdog_.activity());
  };
  if (limit > 0s && waited_ >= limit) {
    throw Fault(AbortCause::deadline, peer,
                account(limit) + (in_init ? " (--init-timeout)" : " (--stall-timeout)"));
  }
  if (waited_ >= warn_after && !std::exchange(warned_, true)) {
    world.rendezvous->notify("slow " + watchdog_.activity(), account(warn_after));
  }
}

bool Wait::sleep_on(std::span<pollfd> descriptors, int peer) {
  if (poll(descriptors.data(), descriptors.size(), slice.count()) > 0) return true;
  check(peer);
  return false;
}

}  // namespace xrun::worker
