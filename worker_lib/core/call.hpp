#pragma once

#include <xrun/xrun.h>

#include <cstdint>
#include <cstring>
#include <string>

#include "rendezvous/protocol/call_log.hpp"
#include "worker_lib/kernels/reduce.hpp"

namespace xrun::worker {

// Whether one of its buffers holds a block for each rank.
inline bool has_blocks(Kind kind) {
  return kind == Kind::allgather || kind == Kind::reduce_scatter;
}

static_assert(Signature{}.dtype == XRUN_U8 && Signature{}.op == XRUN_SUM);

inline size_t size_of(xrun_dtype dtype) {
  constexpr uint8_t sizes[] = {2, 2, 4, 8, 4, 8, 1};
  return sizes[dtype];
}

// One rank's part in a collective. Its arguments have been checked.
struct Call {
  Signature signature;
  const char* in = nullptr;
  char* out = nullptr;
  size_t element_bytes = 1;
  ReduceKernel kernel = nullptr;
  double divisor = 1;  // the number of ranks, for an average

  // Of one rank's block, for allgather and reduce-scatter.
  size_t bytes() const { return signature.count * element_bytes; }
  size_t elements_in(size_t some_bytes) const {
    return some_bytes >> __builtin_ctzl(element_bytes);
  }
};

// A route for collectives among more than one rank.
class Collectives {
 public:
  virtual ~Collectives() = default;
  virtual void run(const Call& call) = 0;
};

// Unlike memcpy, allows null with no bytes, and a buffer onto itself.
inline void copy_bytes(void* to, const void* from, size_t bytes) {
  if (bytes > 0 && to != from) std::memcpy(to, from, bytes);
}

}  // namespace xrun::worker
