#include "worker_lib/core/first_error.hpp"

#include <fmt/core.h>

#include "common/text/text.hpp"
#include "rendezvous/client/interruption.hpp"

namespace xrun::worker {
namespace {

// It may first ask the agents what the other ranks are doing, and take their stacks.
constexpr Duration time_for_root_to_answer = 15s;

}  // namespace

const Aborted& FirstError::take_current() {
  try {
    throw;
  } catch (const Interrupted&) {
    if (!happened()) abort(world_.name_of(world_.rank) + " was interrupted");
    throw;
  } catch (const Fault& fault) {
    // Otherwise a rank that is missed, and turns out to be running, is put down to the network.
    if (fault.cause() == AbortCause::peer_left && has_retired_ && !happened() &&
        has_retired_(fault.culprit, fault.group))
      return settle({AbortCause::finalized, fault.culprit, fault.what()});
    return settle(fault);
  } catch (const Aborted& elsewhere) {
    return remember(elsewhere);
  } catch (const std::exception& error) {
    const std::string reason = fmt::format("{}: {}", world_.name_of(world_.rank), error.what());
    return settle({AbortCause::system, world_.rank, reason, diagnostic_of(error).cause});
  }
}

void FirstError::abort(const std::string& reason) {
  const std::string text = harmless(reason, "\n\t");  // every rank may print it
  remember({AbortCause::requested, text});
  if (world_.rendezvous)
    world_.rendezvous->report_abort({AbortCause::requested, text}, world_.rank);
}

const Aborted& FirstError::remember(const Aborted& failure) {
  const std::lock_guard lock(mutex_);
  if (!first_) first_ = failure;
  happened_.store(true, std::memory_order_release);
  return *first_;
}

// If this rank returned and exited at once, its peers would blame it in turn. The root picks the
// first report, and every rank repeats that.
const Aborted& FirstError::settle(const Fault& fault) {
  if (happened() || !world_.rendezvous) return remember(fault);
  world_.rendezvous->report_abort(fault, fault.culprit);
  try {
    world_.rendezvous->check_for_abort(time_for_root_to_answer);
  } catch (const Aborted& first) {
    return remember(first);
  } catch (const Interrupted&) {
    remember(fault);
    throw;
  }
  return remember(fault);
}

}  // namespace xrun::worker
