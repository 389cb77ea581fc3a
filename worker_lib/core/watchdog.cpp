#include "worker_lib/core/watchdog.hpp"

#include <fmt/core.h>

#include "rendezvous/client/interruption.hpp"
#include "rendezvous/protocol/call.hpp"
#include "rendezvous/protocol/wait_report.hpp"

namespace xrun::worker {

StallDetector::Limit StallDetector::Limit::for_init(const World& world) {
  return {world.rendezvous->welcome().init_timeout, init_warning_time, "--init-timeout"};
}

StallDetector::Limit StallDetector::Limit::for_calls(const World& world, Duration stall_timeout) {
  if (const Duration own = *world.own_stall_timeout; own > 0s)
    return {own, 60s, "the timeout that the program set", AbortCause::own_deadline};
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
  if (gives_up)
    throw Fault(limit.cause, world.job_rank(culprit), wait.as_failure(), origin).in(world);
  if (world.rendezvous)
    world.rendezvous->notify(activity, wait.as_warning(), Notice::Kind::slow_call);
}

Fault left_while_awaited(const World& world, int peer, const Signature& call) {
  return Fault(AbortCause::peer_left, world.job_rank(peer),
               describe_departure(world.name_of(peer), world.activity_of(call)))
      .in(world);
}

Watchdog::Watchdog(const World& world, Duration stall_timeout, const CallJournal& journal)
    : world_(world),
      stall_timeout_(stall_timeout),
      cores_to_spare_(world.rendezvous && world.rendezvous->welcome().cores_to_spare),
      journal_(journal) {}

void Watchdog::report_mismatch(const Signature& theirs, int peer) const {
  // Calls captured into a graph are counted but not compared, so the numbers can drift apart.
  const std::string number =
      theirs.sequence == call_.sequence ? "" : fmt::format(" as its call {}", theirs.sequence);
  const std::string other_call = describe_beside(call_of(world_.with_job_ranks(theirs)),
                                                 call_of(world_.with_job_ranks(call_)));
  throw Fault(AbortCause::mismatch, world_.job_rank(peer),
              fmt::format("ranks disagree on call {}{}: {} calls {} but {} calls {}{}",
                          call_.sequence, world_.in_group(), world_.name_of(world_.rank),
                          world_.describe(call_), world_.name_of(peer), other_call, number))
      .in(world_);
}

void Watchdog::report_other_count(int sender, size_t sent, size_t expected) const {
  throw Fault(AbortCause::mismatch, world_.job_rank(sender),
              fmt::format("ranks disagree on {}: {} sends {} elements but {} expects {}",
                          world_.activity_of(call_), world_.name_of(sender), sent,
                          world_.name_of(world_.rank), expected))
      .in(world_);
}

void Watchdog::report_departure(int peer) const { throw left_while_awaited(world_, peer, call_); }

}  // namespace xrun::worker
