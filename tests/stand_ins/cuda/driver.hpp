// The state of the stand-in driver. One lock guards all of it, and handles are never freed, so
// that a stale one is refused.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "stand_in.hpp"

struct CUctx_st {
  CUdevice device;
  int retained = 0;
  int exclusive_waits = 0;
  CUstream legacy_stream = nullptr;
  std::vector<CUstream> streams;
};

namespace stand_in {

inline std::mutex driver_lock;
inline std::atomic<bool> initialised;
inline thread_local bool in_host_function;

struct Refusal {
  CUresult result;
};

inline void require(bool condition, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw Refusal{otherwise};
}

struct Allocation {
  CUdeviceptr address = 0;
  size_t size = 0;
  char* bytes = nullptr;
};

// Every entry point runs through one of these two.
CUresult call(const std::function<void()>& body);
CUresult call_in_context(const std::function<void()>& body);

CUcontext current_context();
char* device_bytes(const void* address, size_t size, CUdevice device);
// Empty unless the device may use it.
Allocation allocation_at(CUdeviceptr address, CUdevice device);
CUstream resolve(CUstream handle);
CUcontext context_of(CUstream handle);
bool is_capturing(CUstream handle);
void enqueue(CUstream handle, const std::function<void()>& action);
void synchronise(CUstream handle);
void synchronise(CUcontext context);
// As freeing does. Meanwhile other threads' queries block, as they do on the real driver's lock.
void synchronise_exclusively(CUcontext context);
// For the calls that CUDA deems unsafe beside a capture: allocating, querying and waiting.
void refuse_beside_capture();

}  // namespace stand_in
