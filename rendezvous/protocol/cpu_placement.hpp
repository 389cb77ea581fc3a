#pragma once

#include <cstdint>
#include <tuple>

namespace xrun {

// near_gpu is the NUMA node of the rank's GPU, and none for a rank without one.
enum class CpuBinding : uint8_t { none, core, socket, numa, near_gpu };

// How an agent deals out its node's CPUs.
struct CpuPlacement {
  CpuBinding binding = CpuBinding::near_gpu;
  int cores_per_rank = 0;      // 0: not given
  bool round_sockets = false;  // neighbouring ranks go to different sockets
  bool report = false;         // say what each rank got

  static auto fields(auto& m) {
    return std::tie(m.binding, m.cores_per_rank, m.round_sockets, m.report);
  }
};

}  // namespace xrun
