#include "worker_lib/gpu/nccl_route.hpp"

#include "common/error.hpp"

namespace xrun::worker {
namespace {

constexpr size_t most_shapes = 4096;

}  // namespace

NcclRoute::NcclRoute(const CommContext& context, const std::shared_ptr<const Device>& device,
                     const nccl::Library& library, const RouteChoice& choice)
    : context_(context),
      device_(*device),
      connects_lazily_(library.version >= nccl::first_to_connect_lazily),
      piece_floats_(choice.piece_floats),
      nccl_(context, device, library),
      checks_(choice.defers_checks ? std::make_unique<DeferredChecks>(context) : nullptr),
      side_stream_(make_stream(device->driver())),
      handover_(device->driver()),
      watchdog_(context, *device, nccl_, checks_.get()) {}

NcclRoute::~NcclRoute() {
  watchdog_.stop();
  try {
    if (!device_.driver().is_gone()) nccl_.abort();  // nothing is left of it after close()
  } catch (const std::exception&) {
    // Only a notice was lost.
  }
}

void NcclRoute::start(const Signature& first_call) {
  load_average(first_call);
  nccl_.begin();
  watchdog_.start();
  nccl_.await_start(first_call);
}

// Now, because loading a module can wait for the GPU's work, and later that may wait for a peer.
void NcclRoute::load_average(const Signature& first_call) {
  const World& world = context_.world;
  std::string own_problem;
  try {
    average_ =
        std::make_shared<GpuAverage>(device_.driver(), world.rank, world.size(), piece_floats_);
  } catch (const Error& error) {
    own_problem = fmt::format("for {} {}", world.name_of(world.rank), error.what());
  }
  for (const std::string& problem : context_.gather(first_call, own_problem)) {
    if (problem.empty()) continue;
    why_no_average_ = problem;
    return average_.reset();
  }
}

void NcclRoute::run(const Call& call, cuda::Stream stream, bool capturing) {
  if (capturing) {
    nccl_.note_capture();
  } else if (checks_ && last_queued_ != 0) {
    checks_->add(call.signature);
  } else {
    context_.host->run(call.signature, {});
  }
  const NcclWatchdog::Step step(watchdog_, first_stage_of(call.signature, capturing),
                                call.signature);
  enqueue(call, stream);
  if (capturing) return;
  watchdog_.watch(call.signature, stream);
  last_queued_ = call.signature.sequence;
}

// NCCL connects an algorithm in the first call that uses it, and does not say which call that is.
NcclWatchdog::Stage NcclRoute::first_stage_of(Signature call, bool capturing) {
  using enum NcclWatchdog::Stage;
  if (!connects_lazily_) return queuing;
  if (shapes_.size() == most_shapes) shapes_.clear();
  if (!shapes_.emplace(call.kind, call.dtype, call.op, call.count).second) return queuing;
  return capturing ? connecting_in_capture : connecting;
}

// A non-blocking NCCL launches from a thread of its own, whose per-thread stream is another one.
void NcclRoute::enqueue(const Call& call, cuda::Stream stream) {
  if (reinterpret_cast<uintptr_t>(stream) != cuda::stream_per_thread)
    return enqueue_directly(call, stream);
  handover_.record(stream);
  handover_.hold_back(side_stream_.get());
  enqueue_directly(call, side_stream_.get());
  handover_.record(side_stream_.get());
  handover_.hold_back(stream);
}

void NcclRoute::enqueue_directly(const Call& call, cuda::Stream stream) {
  if (GpuAverage::is_for(call.signature)) {
    if (average_)
      return average_->run(call, stream, [&](const Call& sum) { nccl_.enqueue(sum, stream); });
    if (context_.world.rank == 0 && !why_no_average_.empty()) {
      context_.announce({"averages are left to NCCL, which rounds them more coarsely, because " +
                             std::exchange(why_no_average_, ""),
                         Cause::nccl});
    }
  }
  nccl_.enqueue(call, stream);
}

void NcclRoute::await_checks() {
  if (checks_) checks_->await_idle();
  context_.first_error.throw_if_happened();
}

void NcclRoute::watch_wait(const std::function<void()>& wait) {
  await_checks();
  const NcclWatchdog::Step step(watchdog_, NcclWatchdog::Stage::awaiting_stream);
  wait();
}

void NcclRoute::await_all_work() {
  await_checks();
  // The watchdog keeps a deadline for each call, which is fairer to a long queue.
  context_.poll_until([this] { return !watchdog_.has_unfinished_work(); });
  // A neighbour's part in those calls may still use this rank's GPU memory and NCCL's threads here.
  std::optional<int> behind;
  context_.poll_until(
      [&] { return !(behind = context_.transport->neighbour_whose_gpu_is_before(last_queued_)); },
      context_.call_limit(),
      [&] {
        return StallDetector::Awaited{*behind, "the GPU work of " + context_.world.name_of(*behind),
                                      "xrun_finalize"};
      });
}

void NcclRoute::close() {
  watchdog_.stop();
  context_.first_error.throw_if_happened();
  nccl_.close([average = std::move(average_)] {
    if (average) average->unload();
  });
}

}  // namespace xrun::worker
