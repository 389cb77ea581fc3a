#include "common/os/cpu_mask.hpp"

#include <sched.h>

namespace xrun {

std::vector<int> read_cpu_mask() {
  constexpr int most_cpus = 16384;
  cpu_set_t mask[most_cpus / CPU_SETSIZE] = {};
  if (sched_getaffinity(0, sizeof mask, mask) != 0) return {};
  std::vector<int> cpus;
  for (int cpu = 0, left = CPU_COUNT_S(sizeof mask, mask); left > 0; ++cpu) {
    if (!CPU_ISSET_S(cpu, sizeof mask, mask)) continue;
    cpus.push_back(cpu);
    --left;
  }
  return cpus;
}

}  // namespace xrun
