#include "agent/binding/nvml.hpp"

namespace xrun {

const GpuSurvey& first_gpu_survey() {
  static const GpuSurvey survey = survey_gpus(NvmlSession());
  return survey;
}

}  // namespace xrun
