#include "worker_lib/core/watchdog.hpp"

#include <fmt/core.h>
#include <sched.h>

#include "rendezvous/client/interruption.hpp"
#include "rendezvous/protocol/wait_report.hpp"

namespace xrun::worker {
namespace {

// Waking a sleeper costs tens of microseconds, which is worth a core that nobody else wants.
constexpr auto yield_time_with_spare_cores = 1ms;
constexpr int yields_without_spare_cores = 16;

}  // namespace

StallDetector::Limit StallDetector::Limit::for_init(const World& world) {
  return {world.rendezvous->welcome().init_timeout, 10s, "--init-timeout"};
}

StallDetector::Limit StallDetector::Limit::for_calls(const World& world, Duration stall_timeout) {
  if (world.rendezvous && stall_timeout == world.rendezvous->welcome().stall_timeout) {
    return {stall_timeout, 60s, "--stall-timeout"};
  }
  return {stall_timeout, 60s, "stall_timeout_seconds", AbortCause::own_deadline};
}

void StallDetector::check(const World& world, const Limit& limit,
                          const std::function<Awaited()>& awaited) {
  check_for_interruption();
  if (world.rendezvous) world.rendezvous->check_for_abort();

  if (!deadline_) deadline_.emplace(limit.give_up_after, 5 * slice, slice);
  const bool gives_up = deadline_->has_expired();
  if (!gives_up && !deadline_->should_warn(limit.warn_after)) return;

  const auto [culprit, what, activity, origin] = awaited();
  const bool is_xruns = world.rendezvous && limit.cause == AbortCause::deadline;
  const WaitReport wait{
      .awaited = what,
      .until = WaitReport::Until::it_finishes,
      .call = activity,
      .waited = gives_up ? limit.give_up_after : limit.warn_after,
      .setting = is_xruns ? world.rendezvous->name_of_setting(limit.flag) : limit.flag,
      .waiter = world.name_of(world.rank)};
  if (gives_up) throw Fault(limit.cause, culprit, wait.as_failure(), origin);
  if (world.rendezvous)
    world.rendezvous->notify(activity, wait.as_warning(), Notice::Kind::slow_call);
}

Fault left_while_awaited(const World& world, int peer, const Signature& call) {
  return {AbortCause::peer_left, peer, describe_departure(world.name_of(peer), activity_of(call))};
}

Watchdog::Watchdog(const World& world, Duration stall_timeout)
    : world_(world),
      stall_timeout_(stall_timeout),
      cores_to_spare_(world.rendezvous && world.rendezvous->welcome().cores_to_spare),
      journal_(world) {}

void Watchdog::report_mismatch(const Signature& theirs, int peer) const {
  // Calls captured into a graph are counted but not compared, so the numbers can drift apart.
  const std::string number =
      theirs.sequence == call_.sequence ? "" : fmt::format(" as its call {}", theirs.sequence);
  throw Fault(AbortCause::mismatch, peer,
              fmt::format("ranks disagree on call {}: {} calls {} but {} calls {}{}",
                          call_.sequence, world_.name_of(world_.rank), describe(call_),
                          world_.name_of(peer), describe(theirs), number));
}

void Watchdog::report_departure(int peer) const { throw left_while_awaited(world_, peer, call_); }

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
  watchdog_.journal_.await(peer);
  const Signature& call = watchdog_.call_;
  detector_.check(world,
                  call.sequence == 0
                      ? StallDetector::Limit::for_init(world)
                      : StallDetector::Limit::for_calls(world, watchdog_.stall_timeout_),
                  [&] {
                    return StallDetector::Awaited{peer, world.name_of(peer), activity_of(call)};
                  });
}

bool Wait::sleep_on(std::span<pollfd> descriptors, int peer) {
  if (poll(descriptors.data(), descriptors.size(), slice.count()) > 0) return true;
  check(peer);
  return false;
}

}  // namespace xrun::worker
