#pragma once

#include "common/os/environment.hpp"

namespace xrun {

inline Environment slurm_job() {
  return {{"SLURM_JOB_ID", "41"},
          {"SLURM_JOB_NODELIST", "n[1-3]"},
          {"SLURM_TASKS_PER_NODE", "2(x2),1"}};
}

inline Environment batch_job() {
  return {{"SLURM_JOB_ID", "7"},
          {"SLURM_JOB_NODELIST", "n[1-3]"},
          {"SLURM_TASKS_PER_NODE", "2(x3)"},
          {"SLURMD_NODENAME", "n1"},
          {"SLURM_GPUS_PER_TASK", "1"},
          {"CUDA_VISIBLE_DEVICES", "0,1"}};
}

}  // namespace xrun
