#include "worker_lib/kernels/loops.hpp"

namespace xrun::worker {

ReduceKernel portable_kernel(xrun_dtype dtype, xrun_op op) { return find_kernel<16>(dtype, op); }

}  // namespace xrun::worker
