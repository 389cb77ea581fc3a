#pragma once

#include "worker_lib/core/call.hpp"
#include "worker_lib/gpu/runtime/cuda_driver.hpp"

namespace xrun::worker {

struct Memory {
  // Where a call's buffers differ, the later kind decides.
  enum class Kind : uint8_t { host, pinned, managed, device };
  Kind kind = Kind::host;
  int gpu = -1;  // the ordinal, for managed and device memory

  bool is_on_gpu() const { return kind >= Kind::managed; }
};

inline bool are_on_two_gpus(const Memory& one, const Memory& other) {
  return one.kind == Memory::Kind::device && other.kind == one.kind && one.gpu != other.gpu;
}

// Of the buffers of a call that is not empty. Throws std::invalid_argument if they
// do not go together.
Memory locate_buffers(const cuda::Driver& driver, const Call& call, cuda::Stream stream);

}  // namespace xrun::worker
