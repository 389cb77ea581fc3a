// Linked into check_collectives, this moves each call's buffers to a GPU and back. The copies are
// only queued, before and after the call, so a collective that ignores its stream gets wrong
// answers. GPU_MEMORY=managed puts `out` in managed memory; GPU_STREAM is `null` or
// `per-thread` for one of the default streams.
#include <xrun/xrun.h>

#include <cstdlib>
#include <cstring>
#include <functional>
#include <optional>

#include "cuda_calls.hpp"
#include "support/elements.hpp"

namespace {

using Collective = std::function<xrun_status(const void* in, void* out, void* stream)>;

// An allocation of exactly this size, so that the stand-ins notice a stray access.
class Mirror {
 public:
  Mirror(const void* host, size_t bytes, bool managed, CUstream stream)
      : host_(static_cast<const char*>(host)),
        bytes_(bytes),
        pinned_(new_pinned_memory(bytes)),
        gpu_(new_gpu_memory(bytes, managed)) {
    std::memcpy(pinned_, host, bytes);
    queue_copy(gpu_, pinned_, bytes, stream);
  }
  Mirror(const Mirror&) = delete;
  ~Mirror() {
    cuMemFree(address(gpu_));
    cuMemFreeHost(pinned_);
  }

  bool holds(const void* host) const { return host >= host_ && host < host_ + bytes_; }
  char* on_gpu(const void* host) const { return gpu_ + (static_cast<const char*>(host) - host_); }
  char* pinned(const void* host) const {
    return pinned_ + (static_cast<const char*>(host) - host_);
  }

 private:
  const char* host_;
  size_t bytes_;
  char* pinned_;
  char* gpu_;
};

xrun_status through_gpu(xrun_comm* comm, const void* in, size_t in_bytes, void* out,
                        size_t out_bytes, const Collective& collective) {
  static const CUstream stream = [comm] {
    use_gpu(std::max(xrun_gpu(comm), 0));
    return chosen_stream();
  }();
  if (out_bytes == 0) return collective(nullptr, nullptr, stream);
  const bool managed = std::getenv("GPU_MEMORY") != nullptr;
  const bool out_is_within_in =
      in_bytes > out_bytes && out >= in && out < static_cast<const char*>(in) + in_bytes;
  const Mirror of_out(out_is_within_in ? in : out, out_is_within_in ? in_bytes : out_bytes, managed,
                      stream);
  std::optional<Mirror> of_in;
  if (in != nullptr && !of_out.holds(in)) of_in.emplace(in, in_bytes, false, stream);

  const void* gpu_in = in == nullptr ? nullptr : (of_in ? *of_in : of_out).on_gpu(in);
  if (const xrun_status status = collective(gpu_in, of_out.on_gpu(out), stream)) return status;
  queue_copy(of_out.pinned(out), of_out.on_gpu(out), out_bytes, stream);
  const xrun_status status = xrun_wait(comm, stream);
  std::memcpy(out, of_out.pinned(out), out_bytes);
  return status;
}

}  // namespace

extern "C" {

decltype(xrun_allreduce) __real_xrun_allreduce;
decltype(xrun_broadcast) __real_xrun_broadcast;
decltype(xrun_allgather) __real_xrun_allgather;
decltype(xrun_reduce_scatter) __real_xrun_reduce_scatter;

xrun_status __wrap_xrun_allreduce(xrun_comm* comm, const void* in, void* out, size_t count,
                                  xrun_dtype dtype, xrun_op op, void*) {
  const size_t bytes = count * elements::width(dtype);
  return through_gpu(comm, in, bytes, out, bytes, [&](const void* from, void* to, void* stream) {
    return __real_xrun_allreduce(comm, from, to, count, dtype, op, stream);
  });
}

xrun_status __wrap_xrun_broadcast(xrun_comm* comm, const void* in, void* out, size_t count,
                                  xrun_dtype dtype, int root, void*) {
  const size_t bytes = count * elements::width(dtype);
  return through_gpu(comm, in, bytes, out, bytes, [&](const void* from, void* to, void* stream) {
    return __real_xrun_broadcast(comm, from, to, count, dtype, root, stream);
  });
}

xrun_status __wrap_xrun_allgather(xrun_comm* comm, const void* in, void* out, size_t count,
                                  xrun_dtype dtype, void*) {
  const size_t bytes = count * elements::width(dtype);
  return through_gpu(comm, in, bytes, out, bytes * xrun_size(comm),
                     [&](const void* from, void* to, void* stream) {
                       return __real_xrun_allgather(comm, from, to, count, dtype, stream);
                     });
}

xrun_status __wrap_xrun_reduce_scatter(xrun_comm* comm, const void* in, void* out, size_t count,
                                       xrun_dtype dtype, xrun_op op, void*) {
  const size_t bytes = count * elements::width(dtype);
  return through_gpu(comm, in, bytes * xrun_size(comm), out, bytes,
                     [&](const void* from, void* to, void* stream) {
                       return __real_xrun_reduce_scatter(comm, from, to, count, dtype, op, stream);
                     });
}
}
