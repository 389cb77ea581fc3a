// What NVML's account of a host's GPUs means for the job.
#pragma once

#include "launcher/doctor/limit_checks.hpp"

namespace xrun::doctor {

// xrun deals out `wanted` GPUs to the host's ranks, or 0 if it leaves them alone.
std::vector<Check> judge_gpu_health(const Findings& findings, uint64_t wanted);

}  // namespace xrun::doctor
