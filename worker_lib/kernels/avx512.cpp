#include <immintrin.h>

#include "worker_lib/kernels/loops.hpp"

namespace xrun::worker {
namespace {

struct HardwareHalf {
  using Wide = Vector<float, 16>;
  static constexpr __mmask16 all_lanes = 0xffff;  // the unmasked forms draw warnings from GCC 12
  static Wide load(const char* from) {
    return _mm512_maskz_cvtph_ps(all_lanes, load_bits<Vector<long long, 4>>(from));
  }
  static void store(char* to, Wide vector) {
    store_bits(to, Vector<long long, 4>(
                       _mm512_maskz_cvtps_ph(all_lanes, vector, _MM_FROUND_TO_NEAREST_INT)));
  }
};

}  // namespace

Kernels avx512_kernels() { return make_kernels<64, HardwareHalf>(); }

}  // namespace xrun::worker
