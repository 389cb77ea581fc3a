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
  Memory locate(const Call& call) {
    const cuda::Driver* driver = call.is_empty() ? nullptr : lazy_driver_.if_loaded();
    return driver == nullptr ? Memory{} : locate_buffers(*driver, call);
  }
  // Null until the route is started.
  GpuCollectives* collectives() const { return collectives_.get(); }

  void start(const Signature& signature);
  void run(const Call& call, const Memory& memory, cuda::Stream stream);
  void wait(cuda::Stream stream);
  void finish();

 private:
  std::vector<int> own_gpus(const cuda::Driver& driver) const;
  std::shared_ptr<const Device> device_for(const cuda::Driver& driver, const Memory& memory) const;
  void start_on(std::shared_ptr<const Device> device, const Signature& first_call);

  CommContext context_;
  cuda::LazyDriver lazy_driver_;
  std::unique_ptr<GpuCollectives> collectives_;
};

}  // namespace xrun::worker
