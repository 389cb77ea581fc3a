#pragma once

#include "worker_lib/gpu/gpu_collectives.hpp"
#include "worker_lib/gpu/runtime/memory.hpp"

namespace xrun::worker {

// Takes a communicator's calls on GPU memory: refuses what cannot work before anything is done,
// and starts the GPU side when it is first needed.
class GpuDispatcher {
 public:
  explicit GpuDispatcher(const CommContext& context) : context_(context) {}

  // Inline, because every call on host memory pays for it too.
  Memory locate(const Call& call, cuda::Stream stream) {
    const cuda::Driver* driver = call.is_empty() ? nullptr : lazy_driver_.if_loaded();
    return driver == nullptr ? Memory{} : locate_buffers(*driver, call, stream);
  }
  const CommContext& context() const { return context_; }
  // Null until the route is started.
  GpuCollectives* collectives() const { return collectives_.get(); }

  // Refuses, or makes the memory's GPU the communicator's. Gives whether the stream is captured.
  bool admit(const Memory& memory, cuda::Stream stream, bool has_messages);
  // These three are for calls that have been admitted.
  const std::shared_ptr<const Device>& device() const { return device_; }
  const GpuSettings& settings() const { return *settings_; }
  void start_route(const Signature& first_call, NcclRoute* whole = nullptr);

  void start(const Signature& signature);
  // Whether a split of the communicator must call split().
  bool uses_nccl() const { return collectives_ && collectives_->nccl() != nullptr; }
  // Starts the route of the rank's part, if it has one.
  void split(GpuDispatcher* part, const Signature& signature);

  // Null if CUDA is not in use.
  std::shared_ptr<const StreamMark> mark(cuda::Stream stream);
  // For a call on host memory, to or from which a copy may still be queued.
  std::shared_ptr<const StreamMark> mark_if_pinned(const Memory& memory, cuda::Stream stream) {
    return memory.kind == Memory::Kind::pinned && stream != nullptr ? mark(stream) : nullptr;
  }
  // Any thread.
  void await(const StreamMark& mark, const Signature& call) const;
  void wait(cuda::Stream stream);
  void finish();

 private:
  std::vector<int> own_gpus(const cuda::Driver& driver) const;
  std::shared_ptr<const Device> device_for(const cuda::Driver& driver, const Memory& memory) const;
  void settle_on(std::shared_ptr<const Device> device);
  // Runs it within a Scope of the stream's context, if CUDA is in use.
  void before_waiting(cuda::Stream stream,
                      const std::function<void(const cuda::Driver&, cuda::Context)>& action);

  CommContext context_;
  cuda::LazyDriver lazy_driver_;
  // Both from the first call on GPU memory.
  std::shared_ptr<const Device> device_;
  std::shared_ptr<const GpuSettings> settings_;
  std::unique_ptr<GpuCollectives> collectives_;
};

}  // namespace xrun::worker
