#include <immintrin.h>

#include "worker_lib/kernels/loops.hpp"

namespace xrun::worker {
namespace {

struct HardwareHalf {
  using Wide = Vector<float, 8>;
  static Wide load(const char* from) {
    return _mm256_cvtph_ps(load_bits<Vector<long long, 2>>(from));
  }
  static void store(char* to, Wide vector) {
    store_bits(to, Vector<long long, 2>(_mm256_cvtps_ph(vector, _MM_FROUND_TO_NEAREST_INT)));
  }
};

}  // namespace

Kernels avx2_kernels() { return make_kernels<32, HardwareHalf>(); }

}  // namespace xrun::worker
