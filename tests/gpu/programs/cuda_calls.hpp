// The CUDA side of the GPU test programs.
#pragma once

#include <cuda.h>

#include <cstdlib>
#include <functional>
#include <stdexcept>
#include <string>

inline void must(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error("CUDA error " + std::to_string(result));
}

inline CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

inline void use_gpu(int ordinal) {
  CUcontext context = nullptr;
  must(cuInit(0));
  must(cuDevicePrimaryCtxRetain(&context, ordinal));
  must(cuCtxSetCurrent(context));
}

inline CUstream new_stream() {
  CUstream stream = nullptr;
  must(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

// By GPU_STREAM, which is `null`, `per-thread` or unset.
inline CUstream chosen_stream() {
  const char* choice = std::getenv("GPU_STREAM");
  if (choice == nullptr) return new_stream();
  return std::string(choice) == "per-thread" ? CU_STREAM_PER_THREAD : nullptr;
}

inline CUgraph capture(CUstream stream, const std::function<void()>& work) {
  CUgraph graph = nullptr;
  must(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  work();
  must(cuStreamEndCapture(stream, &graph));
  return graph;
}

// Holds the graph's work, which can then be launched many times.
inline CUgraphExec instantiate(CUgraph graph) {
  CUgraphExec replay = nullptr;
  must(cuGraphInstantiateWithFlags(&replay, graph, 0));
  must(cuGraphDestroy(graph));
  return replay;
}

template <typename T = char>
T* new_gpu_memory(size_t count, bool managed = false) {
  CUdeviceptr memory = 0;
  const size_t bytes = count * sizeof(T);
  must(managed ? cuMemAllocManaged(&memory, bytes, CU_MEM_ATTACH_GLOBAL)
               : cuMemAlloc(&memory, bytes));
  return reinterpret_cast<T*>(memory);  // NOLINT(performance-no-int-to-ptr)
}

template <typename T = char>
T* new_pinned_memory(size_t count) {
  void* memory = nullptr;
  must(cuMemHostAlloc(&memory, count * sizeof(T), 0));
  return static_cast<T*>(memory);
}

inline void queue_copy(void* to, const void* from, size_t bytes, CUstream stream) {
  must(cuMemcpyAsync(address(to), address(from), bytes, stream));
}
