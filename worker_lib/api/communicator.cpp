#include "worker_lib/api/communicator.hpp"

#include "worker_lib/collectives/tuning.hpp"
#include "worker_lib/core/arguments.hpp"

namespace xrun::worker {

Communicator::Communicator(const Environment& environment, std::optional<Duration> stall_timeout)
    : world_(find_world(environment)),
      stall_timeout_(stall_timeout.value_or(
          world_.rendezvous ? world_.rendezvous->welcome().stall_timeout : 0s)) {
  try {
    if (world_.size() > 1) {
      transport_ =
          connect_ranks(world_, stall_timeout_, segment_override_in(environment), HostRoute::needs);
      host_.emplace(*transport_);
    }
  } catch (const std::exception&) {
    throw Aborted(first_error_.take_current());
  }
  gpu_.emplace(CommContext{world_, first_error_, transport_.get(), host_ ? &*host_ : nullptr,
                           stall_timeout_});
  if (world_.rendezvous) world_.rendezvous->announce_ready();
}

// Any error but a refusal is final, and goes to all ranks.
template <typename Body>
void Communicator::attempt(const Body& body) {
  try {
    first_error_.throw_if_happened();
    body();
  } catch (const std::invalid_argument&) {
    throw;
  } catch (const std::exception&) {
    failure_thrown_ = true;
    throw Aborted(first_error_.take_current());
  }
}

void Communicator::run(Call& call, cuda::Stream stream) {
  attempt([&] {
    const Memory memory = gpu_->locate(call);
    call.signature.sequence = calls_ + 1;
    if (memory.is_on_gpu()) {
      call.signature.on_gpu = 1;
      gpu_->run(call, memory, stream);
    } else {
      // A copy to or from pinned memory may still be queued there.
      if (memory.kind == Memory::Kind::pinned && stream != nullptr) gpu_->wait(stream);
      if (GpuCollectives* started = gpu_->collectives()) started->await_checks();
      host_ ? host_->run(call.signature, call) : copy_bytes(call.out, call.in, call.bytes());
    }
    ++calls_;
  });
}

void Communicator::wait(cuda::Stream stream) {
  attempt([&] {
    gpu_->wait(stream);
    first_error_.throw_if_happened();
  });
}

void Communicator::start_gpu() {
  attempt([&] {
    gpu_->start({.sequence = calls_ + 1, .kind = Kind::gpu_start});
    ++calls_;
  });
}

GpuCollectives& Communicator::gpu() {
  attempt([] {});
  if (gpu_->collectives() == nullptr) refuse("the GPU route has not started; call xrun_gpu_start");
  return *gpu_->collectives();
}

void Communicator::finish() {
  if (disowned_ || failure_thrown_ || gpu_->collectives() == nullptr) return;
  attempt([&] { gpu_->finish(); });
}

void Communicator::abort(const std::string& reason) {
  first_error_.abort(fmt::format("{} aborted: {}", world_.name_of(world_.rank), reason));
}

void Communicator::disown() {
  disowned_ = true;
  if (world_.rendezvous) world_.rendezvous->close();
  if (transport_) transport_->close();
  gpu_->abandon();
}

}  // namespace xrun::worker
