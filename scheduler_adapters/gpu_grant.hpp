// Which GPUs has this node been given?
#pragma once

#include "common/environment.hpp"
#include "common/node_gpus.hpp"

namespace xrun {

// CUDA_VISIBLE_DEVICES and its kin, which mean nothing on another host.
bool is_gpu_list_variable(std::string_view name);

// From CUDA_VISIBLE_DEVICES where it is set; as for CUDA, an entry that is not valid hides the
// rest. Otherwise from SGE_HGR_gpu and its like, where "gpu1 gpu3" gives 1 and 3; throws if an id
// names no device.
std::optional<NodeGpus> read_gpu_grant(const Environment& environment);

}  // namespace xrun
