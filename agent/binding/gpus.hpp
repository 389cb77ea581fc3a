// Which GPUs a node has, and which of them an entry of CUDA_VISIBLE_DEVICES means.
#pragma once

#include "agent/binding/nvml.hpp"
#include "common/error.hpp"
#include "common/gpu/node_gpus.hpp"
#include "common/os/environment.hpp"

namespace xrun {

// The node's grant or, without one, all that NVML lists, failed ones included. It can take seconds.
NodeGpus find_node_gpus(const Environment& environment);

// Why the job must not start on these GPUs, by NVML's first answer. Empty if it may.
std::string reason_to_refuse(const NodeGpus& gpus);

// Throws that reason, or adds what the user should hear. A later attempt asks NVML again, since a
// GPU's failure may be what ended the last.
void check_gpus(const NodeGpus& gpus, int attempt, std::vector<Diagnostic>& notices);

// Whether asking CUDA for bus order would leave the job the same GPUs, and each rank an equal one.
bool bus_order_is_harmless(const NodeGpus& granted, const std::vector<Gpu>& gpus);

struct GpuMatch {
  const Gpu* gpu = nullptr;  // for a MIG instance, the GPU that it is part of
  std::string uuid;
  std::string why_unknown;
};

// What the token means to a process with that environment.
GpuMatch match_gpu(std::string_view token, const Environment& environment,
                   const std::vector<Gpu>& gpus);

}  // namespace xrun
