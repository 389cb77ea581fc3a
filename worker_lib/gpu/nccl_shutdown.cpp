#include "worker_lib/gpu/nccl_shutdown.hpp"

#include <pthread.h>

#include "worker_lib/core/quiet_thread.hpp"

namespace xrun::worker {
namespace {

// A neighbour that is later than this has other work, such as a checkpoint, and needs nothing more
// from this rank. With a graph that is not known: libxrun does not see how far its replays are.
constexpr Duration time_for_neighbours = 1s;
constexpr Duration time_to_shut_down = 10s;
// As a rank's progress: past every call.
constexpr uint64_t shutting_down = UINT64_MAX;

// False if NCCL fails or the deadline passes. Neither matters to results, which are complete.
bool finalize(const nccl::Library& library, nccl::Comm comm, Clock::time_point deadline) {
  nccl::Result state = library.finalize(comm);
  while (state == nccl::in_progress && Clock::now() < deadline) {
    std::this_thread::sleep_for(2ms);
    state = library.state_of(comm);
  }
  return state == nccl::success;
}

}  // namespace

NcclShutdown::NcclShutdown(const CommContext& context, std::shared_ptr<const Device> device,
                           const nccl::Library& library, const std::atomic<bool>& in_a_graph)
    : context_(context), library_(library), in_a_graph_(in_a_graph) {
  std::packaged_task<void()> task([gpu = std::move(device), work = work_.get_future()]() mutable {
    const Device::Scope scope(*gpu);
    const HarmlessToCaptures harmless(gpu->driver());
    work.get()();
  });
  done_ = task.get_future();
  thread_ = start_quiet_thread(std::move(task));
  pthread_setname_np(thread_.native_handle(), nccl::shutdown_thread_name);
}

NcclShutdown::~NcclShutdown() {
  if (!thread_.joinable()) return;
  work_.set_value([] {});
  thread_.join();
}

void NcclShutdown::abort(nccl::Comm comm) {
  perform([abort = library_.abort, comm] { abort(comm); });
}

void NcclShutdown::close(nccl::Comm comm, std::function<void()> afterwards) {
  // Recent versions meet the node's other ranks as they finalize, which one that has left never
  // does.
  const bool one_has_left = context_.transport->departed_neighbour().has_value();
  const Clock::time_point now = Clock::now();
  const Clock::time_point deadline =
      one_has_left ? now + (in_a_graph_ ? time_to_shut_down : time_for_neighbours)
                   : Clock::time_point::max();
  const auto work = [library = library_, comm, deadline, rest = std::move(afterwards)] {
    finalize(library, comm, deadline) ? library.destroy(comm) : library.abort(comm);
    rest();
  };
  perform(work, one_has_left && in_a_graph_ ? deadline : now);
}

// Unless a neighbour is known to be busy elsewhere, NCCL is given time: a process that exits while
// NCCL frees its memory may crash.
void NcclShutdown::perform(std::function<void()> work, Clock::time_point start) {
  ConnectedTransport& transport = *context_.transport;
  transport.publish_gpu_progress(shutting_down);
  work_.set_value(std::move(work));
  const bool sees_neighbours = transport.slots().ranks() == context_.world.local_size();
  while (done_.wait_for(StallDetector::slice) != std::future_status::ready) {
    const bool one_is_late = transport.neighbour_whose_gpu_is_before(shutting_down).has_value();
    const Duration limit = one_is_late && !in_a_graph_ ? time_for_neighbours : time_to_shut_down;
    if (Clock::now() - start < limit) continue;
    thread_.detach();
    if (one_is_late || !sees_neighbours) return;  // NCCL may not be to blame
    return context_.announce(
        {std::string("NCCL is slow to shut down and is left to it") +
             (in_a_graph_ ? "; destroy CUDA graphs that hold its calls before xrun_finalize" : ""),
         Cause::nccl});
  }
  thread_.join();
}

}  // namespace xrun::worker
