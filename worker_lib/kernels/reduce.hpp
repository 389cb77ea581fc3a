#pragma once

#include <xrun/xrun.h>

#include <cstddef>

namespace xrun::worker {

// out[i] = (sources[0][i] op sources[1][i] op ...) / divisor, from left to right, with 16-bit
// floats rounded only at the end. `out` may be one of the sources. Nothing need be aligned.
// Every instruction set gives the same bits.
using ReduceKernel = void (*)(void* out, const void* const* sources, int source_count, size_t count,
                              double divisor);

// XRUN_AVG gives the kernel for sums; the caller supplies the divisor.
using KernelLookup = ReduceKernel (*)(xrun_dtype, xrun_op);

ReduceKernel portable_kernel(xrun_dtype dtype, xrun_op op);
ReduceKernel avx2_kernel(xrun_dtype dtype, xrun_op op);
ReduceKernel avx512_kernel(xrun_dtype dtype, xrun_op op);
ReduceKernel neon_kernel(xrun_dtype dtype, xrun_op op);

}  // namespace xrun::worker
