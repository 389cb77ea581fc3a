#include "worker_lib/core/arguments.hpp"

namespace xrun::worker {
namespace {

// One buffer has `blocks` blocks and the other has one. That one may be the first block, or the
// rank's own; any other overlap would be overwritten before it is read.
void check_overlap(const void* whole, const void* single, size_t block, size_t blocks,
                   size_t own_block) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(single) - reinterpret_cast<uintptr_t>(whole);
  const bool overlaps = offset < block * blocks || -offset < block;
  if (overlaps && offset != 0 && offset != own_block * block) {
    refuse("in and out overlap without being the same");
  }
}

}  // namespace

Call make_call(const Arguments& arguments, int rank, int ranks) {
  const auto& [kind, in, out, count, dtype, op, root] = arguments;
  if (dtype < XRUN_F16 || dtype > XRUN_U8) refuse("{} is not an xrun_dtype", dtype);
  if (op < XRUN_SUM || op > XRUN_MAX) refuse("{} is not an xrun_op", op);
  if (root < 0 || root >= ranks) refuse("the root is {}, but ranks are 0 to {}", root, ranks - 1);

  const size_t blocks = has_blocks(kind) ? ranks : 1;
  const size_t element_bytes = size_of(static_cast<xrun_dtype>(dtype));
  ptrdiff_t total = 0;
  if (__builtin_mul_overflow(count, element_bytes * blocks, &total)) {
    refuse("a count of {} is more than memory can hold", count);
  }
  const bool reads = kind != Kind::broadcast || rank == root;
  if (count > 0 && reads && in == nullptr) refuse("in is null");
  if (count > 0 && out == nullptr) refuse("out is null");
  if (reads) {
    const bool gathers = kind == Kind::allgather;
    check_overlap(gathers ? out : in, gathers ? in : out, count * element_bytes, blocks,
                  has_blocks(kind) ? rank : 0);
  }
  return {.signature = {.count = count,
                        .root = root,
                        .kind = kind,
                        .dtype = static_cast<uint8_t>(dtype),
                        .op = static_cast<uint8_t>(op)},
          .in = static_cast<const char*>(in),
          .out = static_cast<char*>(out),
          .element_bytes = element_bytes};
}

}  // namespace xrun::worker
