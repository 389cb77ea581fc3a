// Which of NVML's errors stop a job, in the words that the agent, libxrun and --doctor share.
#pragma once

#include "common/gpu/node_gpus.hpp"
#include "common/gpu/nvml_survey.hpp"

namespace xrun {

// "GPU 2 (GPU-…, bus 0000:30:00.0)", as nvidia-smi numbers it and as far as it is known.
std::string name_of(const Gpu& gpu);
std::string describe_failure(const Gpu& gpu);

struct GpuFaults {
  std::vector<std::string> of_job;      // they take away a GPU that it would have had
  std::vector<std::string> beside_job;  // it can start, but may suffer
  std::string remedy;                   // for the worst of them
};

// Without a grant, every GPU is the job's.
GpuFaults find_gpu_faults(const GpuSurvey& survey, const NodeGpus& gpus);

// For a process with no grant and no agent. Throws rather than leave out a failed GPU.
int count_gpus_or_refuse();

}  // namespace xrun
