// What NVML knows of the health of the job's GPUs.
#pragma once

namespace xrun::doctor {

void probe_gpu_health();

}  // namespace xrun::doctor
