// Which GPUs has this node been given?
#pragma once

#include "common/gpu/gpu_lists.hpp"
#include "common/os/environment.hpp"

namespace xrun {

// From CUDA_VISIBLE_DEVICES where it is set; as for CUDA, an entry that is not valid hides the
// rest. Otherwise from a scheduler's own variable; throws if an id there names no device.
// Otherwise from the first of the other lists that names only whole GPUs.
std::optional<NodeGpus> read_gpu_grant(const Environment& environment);

}  // namespace xrun
