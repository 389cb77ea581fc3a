#include "worker_lib/gpu/nccl_route.hpp"

#include "common/error.hpp"

namespace xrun::worker {
namespace {

constexpr size_t most_shapes = 4096;

// Other calls can be over for one rank long before they are for another.
bool needs_all_ranks(const Call& call) {
  const Kind kind = call.signature.kind;
  return !call.is_empty() && (kind == Kind::allreduce || has_blocks(kind));
}

}  // namespace

NcclRoute::NcclRoute(const CommContext& context, const std::shared_ptr<const Device>& device,
                     const nccl::Library& library, const RouteChoice& choice)
    : context_(context),
      device_(*device),
      connects_lazily_(library.version >= nccl::first_to_connect_lazily),
      defers_checks_(choice.defers_checks),
      piece_floats_(choice.piece_floats),
      nccl_(context, device, library),
      side_stream_(make_stream(device->driver())),
      handover_(device->driver()),
      watchdog_(context, *device, nccl_) {}

NcclRoute::~NcclRoute() {
  watchdog_.stop();
  try {
    if (!device_.driver().is_gone()) nccl_.abort();  // nothing is left of it after close()
  } catch (const std::exception&) {
    // Only a notice was lost.
  }
}

void NcclRoute::start(const Signature& first_call, NcclRoute* whole) {
  if (whole != nullptr) whole->await_own_work();
  load_average(first_call);
  watchdog_.start();
  const NcclWatchdog::Step step(watchdog_, NcclWatchdog::Stage::starting, first_call, true);
  whole != nullptr ? nccl_.begin_as_part_of(whole->nccl_) : nccl_.begin(first_call);
  nccl_.await_settled();
}

void NcclRoute::split_without_part(const Signature& call) {
  await_own_work();
  const NcclWatchdog::Step step(watchdog_, NcclWatchdog::Stage::starting, call);
  nccl_.split_without_part();
}

// NCCL may hang if it is split or ended amid work. The watchdog keeps a deadline for each call,
// which is fairer to a long queue.
void NcclRoute::await_own_work() {
  context_.poll_until([this] { return !watchdog_.has_unfinished_work(); });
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

void NcclRoute::compare(const Signature& signature, std::span<const Call> calls) {
  bool is_compared = false;
  for (const Call& call : calls) {
    if (call.signature.kind != Kind::alltoallv) continue;
    context_.host->compare_counts(signature, call);
    is_compared = true;
  }
  if (!is_compared) context_.host->run(signature, {});
  watchdog_.note_compared(signature);
}

void NcclRoute::run(const Signature& signature, std::span<const Call> calls, cuda::Stream stream,
                    bool capturing) {
  if (capturing) nccl_.note_capture();
  // A message comes here only when both of its ranks are ready.
  const NcclWatchdog::Step step(
      watchdog_, first_stage_of(calls, capturing), signature,
      is_message(signature.kind) || std::ranges::any_of(calls, needs_all_ranks));
  enqueue(calls, stream);
  if (!capturing) watchdog_.watch(stream);
}

// NCCL connects an algorithm in the first call that uses it, and does not say which call that is.
NcclWatchdog::Stage NcclRoute::first_stage_of(std::span<const Call> calls, bool capturing) {
  using enum NcclWatchdog::Stage;
  if (!connects_lazily_) return queuing;
  if (shapes_.size() >= most_shapes) shapes_.clear();
  bool is_new = false;
  for (const Call& call : calls) {
    const Signature& its = call.signature;
    is_new |= shapes_.emplace(its.kind, its.dtype, its.op, its.count).second;
  }
  if (!is_new) return queuing;
  return capturing ? connecting_in_capture : connecting;
}

// A non-blocking NCCL launches from a thread of its own, whose per-thread stream is another one.
void NcclRoute::enqueue(std::span<const Call> calls, cuda::Stream stream) {
  if (reinterpret_cast<uintptr_t>(stream) != cuda::stream_per_thread)
    return enqueue_directly(calls, stream);
  handover_.record(stream);
  handover_.hold_back(side_stream_.get());
  enqueue_directly(calls, side_stream_.get());
  handover_.record(side_stream_.get());
  handover_.hold_back(stream);
}

void NcclRoute::enqueue_directly(std::span<const Call> calls, cuda::Stream stream) {
  if (std::ranges::any_of(calls, GpuAverage::is_for, &Call::signature)) {
    if (average_) {
      return average_->run(calls, stream,
                           [&](std::span<const Call> sums) { nccl_.enqueue(sums, stream); });
    }
    if (context_.world.rank == 0 && !why_no_average_.empty()) {
      context_.announce({"averages are left to NCCL, which rounds them more coarsely, because " +
                             std::exchange(why_no_average_, ""),
                         Cause::nccl},
                        "NCCL's averages");
    }
  }
  nccl_.enqueue(calls, stream);
}

void NcclRoute::watch_wait(const std::function<void()>& wait) {
  const NcclWatchdog::Step step(watchdog_, NcclWatchdog::Stage::awaiting_stream);
  wait();
}

void NcclRoute::await_all_work() {
  await_own_work();
  // A neighbour's part in those calls may still use this rank's GPU memory and NCCL's threads here.
  std::optional<int> behind;
  context_.poll_until(
      [&] {
        return !(behind =
                     context_.transport->neighbour_whose_gpu_is_before(watchdog_.calls_watched()));
      },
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
