#include "worker_lib/gpu/nccl_watchdog.hpp"

#include <fmt/core.h>

#include "worker_lib/core/quiet_thread.hpp"

namespace xrun::worker {
namespace {

// A rank can finish a call, and leave, a little before the others do.
constexpr Duration time_to_finish_after_a_peer = 3s;

StallDetector::Awaited describe_wait(const World& world, NcclWatchdog::Stage stage,
                                     const Signature& call) {
  using enum NcclWatchdog::Stage;
  const int rank = world.rank;
  switch (stage) {
    case starting:
      return {rank, "NCCL to start", world.activity_of(call) + nccl::debug_hint, Cause::nccl};
    case connecting:
      return {rank, "NCCL to connect", world.activity_of(call) + nccl::debug_hint, Cause::nccl};
    case connecting_in_capture:
      return {rank, "NCCL to connect",
              world.activity_of(call) +
                  "; it waits for every rank, so make this call once before " +
                  "capturing it into a graph",
              Cause::nccl};
    case queuing:
      return {rank, "NCCL to queue the work", world.activity_of(call) + nccl::debug_hint,
              Cause::nccl};
    case queued:
      return {rank, "NCCL, or earlier work on the stream,", world.activity_of(call), Cause::nccl};
    default: return stream_awaited_by(rank);
  }
}

}  // namespace

NcclWatchdog::Step::Step(NcclWatchdog& watchdog, Stage stage, const Signature& call,
                         bool needs_all_ranks)
    : watchdog_(watchdog) {
  const std::lock_guard lock(watchdog_.mutex_);
  watchdog_.step_ = {++watchdog_.items_, stage, call, needs_all_ranks};
}

NcclWatchdog::Step::~Step() {
  const std::lock_guard lock(watchdog_.mutex_);
  watchdog_.step_.reset();
}

NcclWatchdog::NcclWatchdog(const CommContext& context, const Device& device, NcclCommunicator& nccl)
    : context_(context), device_(device), nccl_(nccl) {}

NcclWatchdog::~NcclWatchdog() {
  stop();
  if (progress_thread_.joinable()) progress_thread_.join();
}

void NcclWatchdog::start() {
  deadline_thread_ = start_quiet_thread([this] { keep_deadlines(); });
  progress_thread_ = start_quiet_thread([this] { follow_progress(); });
}

void NcclWatchdog::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_wanted_.notify_all();
  if (deadline_thread_.joinable()) deadline_thread_.join();
}

void NcclWatchdog::watch(cuda::Stream stream) {
  Event end = spare_event();
  end.record(stream);
  const std::lock_guard lock(mutex_);
  Item item = step_.value_or(Item{});
  item.number = ++items_;
  item.stage = Stage::queued;
  queue_.push_back({item, std::move(end)});
  ++calls_watched_;
}

Event NcclWatchdog::spare_event() {
  if (const std::lock_guard lock(mutex_); !spare_events_.empty()) {
    Event event = std::move(spare_events_.back());
    spare_events_.pop_back();
    return event;
  }
  return Event(device_.driver());
}

bool NcclWatchdog::has_unfinished_work() {
  const std::lock_guard lock(mutex_);
  return !queue_.empty();
}

// Nothing while its comparison waits for a rank: that can name the rank, which we cannot.
std::optional<NcclWatchdog::Item> NcclWatchdog::oldest() {
  const std::lock_guard lock(mutex_);
  const std::optional<Item> item = queue_.empty() ? step_ : queue_.front().item;
  if (item && last_compared_ < std::min<uint64_t>(item->call.sequence, last_deferred_))
    return std::nullopt;
  return item;
}

// Once a slice, until it is stopped. Throws once the communicator has failed.
void NcclWatchdog::repeat(const std::function<void()>& look) {
  const auto should_stop = [this] {
    std::unique_lock lock(mutex_);
    return stop_wanted_.wait_for(lock, StallDetector::slice, [this] { return stopping_; });
  };
  while (!should_stop()) {
    context_.first_error.throw_if_happened();
    look();
  }
}

void NcclWatchdog::keep_deadlines() {
  uint64_t watched = 0;
  StallDetector detector;
  try {
    repeat([&] {
      context_.world.rendezvous->check_for_abort();
      nccl_.check();
      const std::optional<Item> item = oldest();
      if (!item) return;
      if (std::exchange(watched, item->number) != item->number) detector = {};
      check_deadline(*item, detector);
    });
  } catch (const std::exception&) {
    // Remembered first, so that whoever sees the stream move on also finds the error.
    const Aborted& failure = context_.first_error.take_current();
    // A program that only synchronises its stream would never know.
    if (nccl_.is_in_a_graph() || has_unfinished_work())
      context_.announce(
          {fmt::format("queued GPU work was abandoned: {}", failure.what()), failure.origin()});
    nccl_.abort();
  }
}

// Connecting has the short deadline of a start, because every rank is known to have made the call.
// A captured call is not compared, so there a rank may merely be late.
void NcclWatchdog::check_deadline(const Item& item, StallDetector& detector) const {
  const World& world = context_.world;
  detector.check(world,
                 item.stage <= Stage::connecting ? StallDetector::Limit::for_init(world)
                                                 : context_.call_limit(),
                 [&] { return describe_wait(world, item.stage, item.call); });
}

// A departure is judged here, because only an answer from CUDA proves that work is unfinished.
void NcclWatchdog::follow_progress() {
  uint64_t watched = 0;
  int looks_since_departure = 0;
  try {
    const Device::Scope scope(device_);
    const HarmlessToCaptures harmless(device_.driver());
    repeat([&] {
      retire_finished_work();
      const std::optional<Item> item = oldest();
      if (!item || !item->needs_all_ranks) return;
      const std::optional<int> peer = context_.transport->departed_neighbour();
      if (!peer) return;
      if (std::exchange(watched, item->number) != item->number) looks_since_departure = 0;
      if (++looks_since_departure * StallDetector::slice > time_to_finish_after_a_peer)
        throw left_while_awaited(context_.world, *peer, item->call);
    });
  } catch (const std::exception&) {
    context_.first_error.take_current();
  }
}

void NcclWatchdog::retire_finished_work() {
  for (std::unique_lock lock(mutex_); !queue_.empty();) {
    Event& end = queue_.front().end;  // only this thread takes from the queue
    lock.unlock();
    if (!end.has_passed()) return;
    lock.lock();
    context_.transport->publish_gpu_progress(++calls_finished_);
    spare_events_.push_back(std::move(end));
    queue_.pop_front();
  }
}

}  // namespace xrun::worker
