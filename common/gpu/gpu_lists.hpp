// The variables in which GPU runtimes are told which devices to use.
#pragma once

#include <string_view>

#include "common/gpu/node_gpus.hpp"

namespace xrun {

struct GpuListVariable {
  NodeGpus::Source source;
  const char* name;
};

// In the order in which they are read. ROCR_VISIBLE_DEVICES comes after the two that HIP applies
// on top of it.
inline constexpr GpuListVariable gpu_list_variables[] = {
    {NodeGpus::Source::cuda_visible_devices, "CUDA_VISIBLE_DEVICES"},
    {NodeGpus::Source::hip_visible_devices, "HIP_VISIBLE_DEVICES"},
    {NodeGpus::Source::rocr_visible_devices, "ROCR_VISIBLE_DEVICES"},
    {NodeGpus::Source::ze_affinity_mask, "ZE_AFFINITY_MASK"},
    {NodeGpus::Source::gpu_device_ordinal, "GPU_DEVICE_ORDINAL"}};

// Those and their kin, which mean nothing on another host.
bool is_gpu_list_variable(std::string_view name);

// An entry such as "GPU-8932f937" or "MIG-b1".
bool is_gpu_uuid(std::string_view token);

// A list's entries up to the first that names no GPU, where CUDA stops too.
std::vector<std::string> gpu_tokens_in(std::string_view list);

}  // namespace xrun
