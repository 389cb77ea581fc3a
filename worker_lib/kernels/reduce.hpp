#pragma once

#include <xrun/xrun.h>

#include <cstddef>

namespace xrun::worker {

// out[i] = (sources[0][i] op sources[1][i] op ...) / divisor, from left to right, with 16-bit
// floats rounded only at the end. `out` may be one of the sources. Nothing need be aligned.
// Every instruction set gives the same bits.
using ReduceKernel = void (*)(void* out, const void* const* sources, int source_count, size_t count,
                              double divisor);

struct Kernels {
  // XRUN_AVG gives the kernel for sums; the caller supplies the divisor.
  ReduceKernel (*find)(xrun_dtype, xrun_op);
  // Between f16 and f32.
  void (*widen_halves)(void* out, const void* in, size_t count);
  void (*narrow_to_halves)(void* out, const void* in, size_t count);
};

Kernels portable_kernels();
Kernels avx2_kernels();
Kernels avx512_kernels();
Kernels neon_kernels();

}  // namespace xrun::worker
