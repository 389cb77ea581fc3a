// Which GPUs has this node been given?
#pragma once

#include "common/gpu/node_gpus.hpp"
#include "common/os/environment.hpp"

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

// From CUDA_VISIBLE_DEVICES where it is set; as for CUDA, an entry that is not valid hides the
// rest. Otherwise from SGE_HGR_gpu and its like, where "gpu1 gpu3" gives 1 and 3; throws if an id
// names no device. Otherwise from the first of the other lists that names only whole GPUs.
std::optional<NodeGpus> read_gpu_grant(const Environment& environment);

// Where SGE_HGR_gpu is a plain consumable, such as "2.000000", it tells how many but not which.
std::optional<int> read_sge_gpu_count(const Environment& environment);

}  // namespace xrun
