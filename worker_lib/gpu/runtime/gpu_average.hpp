#pragma once

#include <functional>
#include <map>
#include <span>

#include "worker_lib/core/call.hpp"
#include "worker_lib/gpu/runtime/average_kernels.hpp"
#include "worker_lib/gpu/runtime/device.hpp"

namespace xrun::worker {

// Averages of floats as a sum and then a division, as on the host. NCCL's own average multiplies
// each term by a rounded 1/n, which biases the result and rules out NVLink SHARP. An f16 average is
// summed in f32, for the reasons that HalfAverage gives.
// It is made and used within a Device::Scope.
class GpuAverage {
 public:
  // Queues calls on the stream, as one.
  using Enqueue = std::function<void(std::span<const Call>)>;

  // Throws an Error if the driver cannot load the kernels. All ranks give the same `piece_floats`.
  GpuAverage(const cuda::Driver& driver, int rank, int ranks, size_t piece_floats);

  static bool is_for(const Signature& signature);
  // Calls that are no averages pass through. All go as one, unless f16 averages fill the workspace.
  void run(std::span<const Call> calls, cuda::Stream stream, const Enqueue& enqueue);

  // Gives back what it has on the GPU. This waits for all of the GPU's work, which the destructor
  // must not do: after a failure that work may never end.
  void unload();

 private:
  using Kernel = average_kernels::Kernel;

  struct Workspace {
    char* memory;
    Event last_use;
    bool used = false;
  };

  // The last step of a sum's way to an average.
  struct Division {
    Kernel kernel;
    char* out;
    const char* in;
    size_t count;
  };
  // Calls that are about to be queued as one.
  struct Round {
    cuda::Stream stream;
    const Enqueue& enqueue;
    Workspace* workspace = nullptr;
    size_t room = 0;  // of the workspace, in floats
    size_t used = 0;
    std::vector<Call> calls;
    std::vector<Division> divisions;
  };

  unsigned blocks_of(const Call& call) const;
  void add_in_floats(Round& round, const Call& call);
  void finish(Round& round);
  Workspace& workspace_for(size_t bytes, cuda::Stream stream);
  void launch(Kernel kernel, void* out, const void* in, uint64_t count, cuda::Stream stream,
              unsigned rows = 1, uint64_t stride = 0) const;

  const cuda::Driver& driver_;
  int rank_;
  unsigned ranks_;
  size_t piece_floats_;
  cuda::Module module_ = nullptr;
  std::array<cuda::Function, average_kernels::names.size()> kernels_{};
  // By capture and size. A graph has its own, since it may be replayed beside other calls.
  std::map<std::pair<std::optional<uint64_t>, size_t>, Workspace> workspaces_;
};

}  // namespace xrun::worker
