#include "worker_lib/kernels/instruction_sets.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace xrun::worker {

std::vector<InstructionSet> usable_instruction_sets() {
  std::vector<InstructionSet> sets;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    sets.push_back({"avx512", avx512_kernels()});
  }
  unsigned a = 0, b = 0, features = 0, d = 0;
  __get_cpuid(1, &a, &b, &features, &d);
  if (__builtin_cpu_supports("avx2") && (features & bit_F16C) != 0) {
    sets.push_back({"avx2", avx2_kernels()});
  }
#elif defined(__aarch64__)
  sets.push_back({"neon", neon_kernels()});
#endif
  sets.push_back({"portable", portable_kernels()});
  return sets;
}

}  // namespace xrun::worker
