// One rank of gpu-check. Checks throw when they fail, and memory is left to the process's end:
// freeing it waits for the GPU, which may be the thing that hangs.
#pragma once

#include <xrun/xrun.hpp>

#include "cuda_driver.hpp"
#include "worker_lib/gpu/runtime/nccl_library.hpp"

namespace gpu_check {

using example::address_of;

inline void check(xrun_status status) {
  if (status != XRUN_OK) throw xrun::Error(status, xrun_last_error());
}

// The rank that saw them has printed them.
struct WrongResults : std::exception {};

enum class Memory { device, managed, pinned };

inline char* allocate(Memory memory, size_t size) {
  CUdeviceptr address = 0;
  void* host = nullptr;
  if (memory == Memory::device) CUDA(cuMemAlloc, &address, size);
  if (memory == Memory::managed) CUDA(cuMemAllocManaged, &address, size, CU_MEM_ATTACH_GLOBAL);
  if (memory == Memory::pinned) CUDA(cuMemHostAlloc, &host, size, 0);
  return host ? static_cast<char*>(host)
              : reinterpret_cast<char*>(address);  // NOLINT(*-int-to-ptr)
}

inline bool is_stand_in(const std::string& gpu_name) { return gpu_name.starts_with("Stand-in"); }

// The one that libxrun chooses.
inline xrun::worker::nccl::Library open_nccl() {
  int driver_version = 0;
  CUDA(cuDriverGetVersion, &driver_version);
  return xrun::worker::nccl::open_library(xrun::current_environment(), driver_version);
}

// A world of one has none.
inline void require_route(xrun_comm* comm, xrun_route route) {
  if (xrun_size(comm) == 1) return;
  xrun_gpu_info info = XRUN_GPU_INFO_INIT;
  check(xrun_gpu_describe(comm, 0, &info));
  if (info.route != route) throw std::runtime_error("libxrun took the other route");
}

struct Rank {
  explicit Rank(xrun_route expected, bool starts_route = true) : route(expected) {
    CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    if (!starts_route) return;
    check(xrun_gpu_start(comm.get()));
    require_route(comm.get(), route);
  }

  bool shares_gpu() {
    xrun_gpu_info info = XRUN_GPU_INFO_INIT;
    check(xrun_gpu_describe(comm.get(), (comm.rank() + 1) % comm.size(), &info));
    return info.peer_access == XRUN_PEER_SAME_GPU;
  }

  xrun_route route;
  xrun::Communicator comm;
  std::string gpu_name = example::use_gpu(comm.gpu(), comm.local_rank());
  CUstream stream = nullptr;
};

void check_results(xrun_route route, size_t max_size);
void check_further_collectives(xrun_route route, size_t max_size);
void check_parts(xrun_route route, size_t max_size);
void check_messages(xrun_route route, size_t max_size);
void check_averages(xrun_route route, size_t max_size);
void check_managed_memory(xrun_route route, size_t max_size);
void check_sums(xrun_route route, size_t max_size);
void measure_bandwidth(xrun_route route, size_t max_size);

}  // namespace gpu_check
