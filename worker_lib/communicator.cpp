#include "worker_lib/communicator.hpp"

#include "common/error.hpp"
#include "common/text.hpp"
#include "worker_lib/bootstrap.hpp"
#include "worker_lib/half_average.hpp"
#include "worker_lib/kernels/instruction_sets.hpp"
#include "worker_lib/many_nodes.hpp"
#include "worker_lib/one_node.hpp"

namespace xrun::worker {
namespace {

constexpr Duration time_for_root_to_answer = 3s;

size_t segment_override(const Environment& environment) {
  constexpr int largest = 64 << 20;
  const std::optional<std::string> text = lookup(environment, "XRUN_OPT_SEGMENT_BYTES");
  const std::optional<int> bytes = text ? parse_int(*text, 1, largest) : 0;
  if (!bytes) fail("XRUN_OPT_SEGMENT_BYTES takes 1 to {}, not {}", largest, quote(*text));
  return *bytes;
}

}  // namespace

Communicator::Communicator(const Environment& environment, std::optional<Duration> stall_timeout)
    : world_(find_world(environment)),
      watchdog_(world_, stall_timeout.value_or(
                            world_.rendezvous ? world_.rendezvous->welcome().stall_timeout : 0s)),
      kernels_(usable_instruction_sets().front().kernels) {
  try {
    if (world_.size() > 1) connect(environment);
  } catch (const std::exception&) {
    fail_for_good();
  }
  if (world_.rendezvous) world_.rendezvous->announce_ready();
}

void Communicator::connect(const Environment& environment) {
  Bootstrap bootstrap(world_, watchdog_, segment_override(environment));
  const Tuning tuning(world_.map, bootstrap.segment_override());
  const bool one_node = world_.nodes() == 1;
  const NodeExchange::Layout layout{world_.local_size(), tuning.segment,
                                    one_node ? 0 : ManyNodes::stages * tuning.segment};
  exchange_.emplace(bootstrap.share_memory(layout.total_bytes()), layout, world_, watchdog_);
  if (one_node) {
    collectives_ = std::make_unique<OneNode>(*exchange_, tuning);
  } else {
    network_.emplace(bootstrap.connect_leaders(), world_, watchdog_);
    collectives_ = std::make_unique<HalfAverage>(
        std::make_unique<ManyNodes>(*exchange_, *network_, world_, tuning), kernels_, world_.size(),
        tuning.segment);
  }
}

void Communicator::run(Call& call) {
  if (failed_.load(std::memory_order_acquire)) throw_if_failed();
  if (!collectives_) return copy_bytes(call.out, call.in, call.bytes());
  Signature& signature = call.signature;
  signature.sequence = ++calls_;
  call.kernel =
      kernels_.find(static_cast<xrun_dtype>(signature.dtype), static_cast<xrun_op>(signature.op));
  if (signature.op == XRUN_AVG) call.divisor = world_.size();
  watchdog_.begin(signature);
  try {
    collectives_->run(call);
  } catch (const std::exception&) {
    fail_for_good();
  }
}

void Communicator::throw_if_failed() {
  const std::lock_guard lock(failure_mutex_);
  if (failure_) throw Aborted(*failure_);
}

void Communicator::abort(const std::string& reason) {
  const std::string story = fmt::format("{} aborted: {}", world_.name_of(world_.rank), reason);
  remember({AbortCause::requested, story});
  if (world_.rendezvous) world_.rendezvous->report_abort(AbortCause::requested, world_.rank, story);
}

void Communicator::disown() {
  disowned_ = true;
  if (world_.rendezvous) world_.rendezvous->close();
  if (network_) network_->close();
}

// Called while an exception is being handled.
void Communicator::fail_for_good() {
  try {
    throw;
  } catch (const Fault& fault) {
    throw remember(agree_on_story(fault));
  } catch (const Aborted& elsewhere) {
    throw remember(elsewhere);
  } catch (const std::exception& error) {
    const std::string reason = fmt::format("{}: {}", world_.name_of(world_.rank), error.what());
    throw remember(agree_on_story({AbortCause::system, world_.rank, reason}));
  }
}

// If this rank returned and exited at once, its peers would blame it in turn. The root picks the
// first report, and every rank repeats that.
Aborted Communicator::agree_on_story(const Fault& fault) const {
  world_.rendezvous->report_abort(fault.cause(), fault.culprit, fault.what());
  try {
    world_.rendezvous->check_for_abort(time_for_root_to_answer);
  } catch (const Aborted& first) {
    return first;
  }
  return {fault.cause(), fault.what()};
}

Aborted Communicator::remember(const Aborted& failure) {
  const std::lock_guard lock(failure_mutex_);
  if (!failure_) failure_ = failure;
  failed_.store(true, std::memory_order_release);
  return *failure_;
}

}  // namespace xrun::worker
