// The GPUs that this process may open, as NVML sees them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/gpu/nvml_session.hpp"

namespace xrun {

// What the driver will not tell is left empty.
struct Gpu {
  std::string uuid;
  std::string bus_id;  // as CUDA prints it
  uint32_t model = 0;  // the PCI device and vendor ids
  std::vector<int> near_cpus;
  bool mig_mode = false;
  std::vector<std::string> mig_uuids;
  unsigned nvml_index = 0;
  int position = 0;                 // in NVML's order, among those that no cgroup hides
  bool follows_failed_gpu = false;  // CUDA may count that one, or not
  std::string failure;              // NVML's reason
};

struct GpuSurvey {
  std::vector<Gpu> usable;  // in bus order
  std::vector<Gpu> failed;
  bool some_are_hidden = false;  // by a cgroup; CUDA does not count those
  std::string driver_failure;    // empty too where there is no driver, or we may not use it
};

// It can take seconds.
GpuSurvey survey_gpus(const NvmlSession& nvml);

bool any_in_mig_mode(const std::vector<Gpu>& gpus);
// Indices; but with MIG, which has none, the UUIDs of the instances and of the undivided GPUs.
std::vector<std::string> tokens_for(const std::vector<Gpu>& gpus);

// Whether any query that gives this error shows that the GPU is out of service.
bool means_gpu_is_down(nvmlReturn_t error);

// Whether an entry of CUDA_VISIBLE_DEVICES, which may be cut short, fits that UUID.
bool names_uuid(std::string_view token, std::string_view uuid);
// Or that of one of the GPU's MIG instances.
bool names_by_uuid(std::string_view token, const Gpu& gpu);

}  // namespace xrun
