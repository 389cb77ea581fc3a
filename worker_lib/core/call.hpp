#pragma once

#include <xrun/xrun.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "rendezvous/protocol/call_log.hpp"
#include "worker_lib/core/span.hpp"
#include "worker_lib/kernels/reduce.hpp"

namespace xrun::worker {

// Whether that buffer holds a block of `count` for each rank.
inline bool reads_blocks(Kind kind) {
  return kind == Kind::reduce_scatter || kind == Kind::alltoall;
}
inline bool writes_blocks(Kind kind) { return kind == Kind::allgather || kind == Kind::alltoall; }
inline bool is_alltoall(Kind kind) { return kind == Kind::alltoall || kind == Kind::alltoallv; }
inline bool has_blocks(Kind kind) { return reads_blocks(kind) || writes_blocks(kind); }

static_assert(Signature{}.dtype == XRUN_U8 && Signature{}.op == XRUN_SUM);

inline uint32_t size_of(xrun_dtype dtype) {
  static constexpr uint8_t sizes[] = {2, 2, 4, 8, 4, 8, 1, 1};
  return sizes[dtype];
}

// Whether a message's data follows its signature. A large one on the GPU has a route of its own.
inline bool travels_with_signature(const Signature& message) {
  return !message.on_gpu ||
         message.count * size_of(static_cast<xrun_dtype>(message.dtype)) <= 65536;
}

// Rank r's block of a buffer lies between bytes [r] and [r + 1].
struct UnevenBlocks {
  std::vector<size_t> in;  // empty for allgatherv
  std::vector<size_t> out;
};

// One rank's part in a collective or a message. Its arguments have been checked.
struct Call {
  Signature signature;
  // Null where this rank has nothing to read, or to write.
  const char* in = nullptr;
  char* out = nullptr;
  uint32_t element_bytes = 1;
  int divisor = 1;  // the number of ranks, for an average
  ReduceKernel kernel = nullptr;
  std::shared_ptr<const UnevenBlocks> uneven;
  int* source = nullptr;  // where a receive from any rank says which it was

  // Of one rank's block, if the call has_blocks().
  size_t bytes() const { return signature.count * element_bytes; }
  // No rank has anything to move.
  bool is_empty() const { return signature.count == 0 && signature.kind != Kind::alltoallv; }
  // For buffers that have a block for each rank.
  Span in_block(size_t rank) const {
    return uneven ? Span{uneven->in[rank], uneven->in[rank + 1]} : even_block(rank);
  }
  Span out_block(size_t rank) const {
    return uneven ? Span{uneven->out[rank], uneven->out[rank + 1]} : even_block(rank);
  }
  Span even_block(size_t rank) const { return {rank * bytes(), (rank + 1) * bytes()}; }
  size_t elements_in(size_t some_bytes) const {
    return some_bytes >> __builtin_ctzl(element_bytes);
  }
};

// GCC clears a larger one with an instruction that takes a tenth of a small allreduce to start.
static_assert(sizeof(Call) <= 80);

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
