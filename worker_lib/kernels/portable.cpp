#include "worker_lib/kernels/loops.hpp"

namespace xrun::worker {

Kernels portable_kernels() { return make_kernels<16>(); }

}  // namespace xrun::worker
