#pragma once

#include "common/gpu/nvml_survey.hpp"

namespace xrun {

// The first call can take seconds, and later ones repeat its answer.
const GpuSurvey& first_gpu_survey();

inline const std::vector<Gpu>& usable_gpus() { return first_gpu_survey().usable; }

}  // namespace xrun
