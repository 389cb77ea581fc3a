#pragma once

#include <future>

#include "worker_lib/gpu/comm_context.hpp"
#include "worker_lib/gpu/runtime/device.hpp"
#include "worker_lib/gpu/runtime/nccl_library.hpp"

namespace xrun::worker {

// Ends one NCCL communicator, on a thread that can be left behind. Whichever way it is ended, NCCL
// waits for the node's other ranks to end theirs, and for every graph that holds one of its calls.
// The thread enters the GPU's context in advance, so an abort gets to NCCL with no CUDA call.
class NcclShutdown {
 public:
  NcclShutdown(const CommContext& context, std::shared_ptr<const Device> device,
               const nccl::Library& library, const std::atomic<bool>& in_a_graph);
  ~NcclShutdown();

  // At most one of these is called, once.
  void abort(nccl::Comm comm);
  // Once all work is done. `afterwards` runs on the thread, when NCCL is gone.
  void close(nccl::Comm comm, std::function<void()> afterwards);

 private:
  // The time that the work is given counts from `start`.
  void perform(std::function<void()> work, Clock::time_point start = Clock::now());

  const CommContext& context_;
  const nccl::Library& library_;
  const std::atomic<bool>& in_a_graph_;
  std::promise<std::function<void()>> work_;
  std::future<void> done_;
  std::thread thread_;
};

}  // namespace xrun::worker
