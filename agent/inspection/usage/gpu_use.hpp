#pragma once

#include "rendezvous/status/status_messages.hpp"

namespace xrun {

struct GpuUser {
  pid_t pid = 0;
  Environment variables;  // what gpu_variables_in gives
};

// Those that say which GPUs are a rank's own. Empty if it has none.
Environment gpu_variables_in(const Environment& environment);

// By rank, the use of its GPUs by all processes. It can block. NVML stays open until the calling
// thread ends.
std::map<int, GpuUse> read_gpu_use(const std::map<int, GpuUser>& ranks);

}  // namespace xrun
