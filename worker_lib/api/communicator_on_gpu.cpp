// The part of a Communicator that starts GPU routes, and decides which thread does what on them.
#include "worker_lib/api/communicator.hpp"
#include "worker_lib/core/arguments.hpp"

namespace xrun::worker {

// NCCL is always called on the caller's thread: from others, two communicators' work could reach
// one stream in different orders on different ranks, and hang. Only the comparison can wait.
std::shared_ptr<CallQueue::Task> Communicator::launch_on_gpu(std::span<const Call> calls,
                                                             cuda::Stream stream, bool capturing,
                                                             bool waits) {
  const Signature signature = number(calls);
  const auto await_turn = [this] {
    queue_.await_all();
    job_->first_error.throw_if_happened();
  };
  if (gpu_->collectives() == nullptr) {
    await_turn();
    gpu_->start_route(signature);
  }
  GpuCollectives& route = *gpu_->collectives();
  NcclRoute* const nccl = route.nccl();
  const auto copy_of_calls = [&] { return std::vector(calls.begin(), calls.end()); };
  if (route.route() == XRUN_ROUTE_STAGED && !waits) {
    return in_background([&route, signature, mark = gpu_->mark(stream), all = copy_of_calls()] {
      route.run_after(*mark, signature, all);
    });
  }

  std::shared_ptr<CallQueue::Task> comparison;
  if (nccl != nullptr && !capturing && (!waits || nccl->defers_checks())) {
    nccl->defer(signature);
    comparison =
        in_background([nccl, signature, all = copy_of_calls()] { nccl->compare(signature, all); });
  } else if (!capturing) {
    await_turn();
    if (nccl != nullptr) nccl->compare(signature, calls);
  }
  const Device::Scope scope(*gpu_->device());
  route.run(signature, calls, stream, capturing);
  return waits || (nccl != nullptr && nccl->defers_checks()) ? nullptr : comparison;
}

// The part's route starts now, as its first call, since NCCL needs all ranks of the whole for it.
void Communicator::split_on_gpu(Communicator* part) {
  if (!gpu_->uses_nccl()) return;
  if (part == nullptr || part->world_.size() == 1)
    return gpu_->split(nullptr, {.sequence = calls_, .kind = Kind::split});
  gpu_->split(&*part->gpu_, {.sequence = ++part->calls_, .kind = Kind::split});
}

void Communicator::wait(cuda::Stream stream) {
  attempt_in_turn("xrun_wait", [&] {
    gpu_->wait(stream);
    job_->first_error.throw_if_happened();
  });
}

void Communicator::start_gpu() {
  attempt_in_turn("xrun_gpu_start", [&] {
    gpu_->start({.sequence = calls_ + 1, .kind = Kind::gpu_start});
    ++calls_;
  });
}

GpuCollectives& Communicator::gpu() {
  attempt([] {});
  if (gpu_->collectives() == nullptr) refuse("the GPU route has not started; call xrun_gpu_start");
  return *gpu_->collectives();
}

}  // namespace xrun::worker
