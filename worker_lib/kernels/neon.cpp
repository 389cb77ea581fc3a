#include <arm_neon.h>

#include "worker_lib/kernels/loops.hpp"

namespace xrun::worker {
namespace {

struct HardwareHalf {
  using Wide = Vector<float, 4>;
  static Wide load(const char* from) { return Wide(vcvt_f32_f16(load_bits<float16x4_t>(from))); }
  static void store(char* to, Wide vector) { store_bits(to, vcvt_f16_f32(float32x4_t(vector))); }
};

}  // namespace

Kernels neon_kernels() { return make_kernels<16, HardwareHalf>(); }

}  // namespace xrun::worker
