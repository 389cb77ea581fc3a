#include "launcher/doctor/rank/gpu_health.hpp"

#include <algorithm>
#include <climits>
#include <set>

#include "common/error.hpp"
#include "common/gpu/gpu_lists.hpp"
#include "common/gpu/nvml_faults.hpp"
#include "common/text/text.hpp"
#include "launcher/doctor/rank/host.hpp"
#include "launcher/doctor/rank/output.hpp"

namespace xrun::doctor {
namespace {

// The agent has turned any grant into CUDA_VISIBLE_DEVICES.
NodeGpus grant_in(const Environment& environment) {
  const std::optional<std::string> list = lookup(environment, "CUDA_VISIBLE_DEVICES");
  if (!list) return {};
  return {NodeGpus::Source::cuda_visible_devices, gpu_tokens_in(*list)};
}

// CUDA numbers the fastest first, so among unlike GPUs an index may mean any.
std::vector<Gpu> gpus_of_job(const GpuSurvey& survey, const NodeGpus& granted,
                             const Environment& environment) {
  std::vector<Gpu> gpus = survey.usable;
  if (!granted.granted()) return gpus;
  std::set<uint32_t> models;
  for (const Gpu& gpu : gpus) models.insert(gpu.model);
  const bool in_order =
      models.size() == 1 || lookup(environment, "CUDA_DEVICE_ORDER") == "PCI_BUS_ID";
  std::erase_if(gpus, [&](const Gpu& gpu) {
    return std::ranges::none_of(granted.tokens, [&](const std::string& token) {
      const std::optional<int> index = parse_int(token, 0, INT_MAX);
      return index ? !in_order || *index == gpu.position : names_by_uuid(token, gpu);
    });
  });
  return gpus;
}

// Some failures show only in these queries, and are put in `gpu`.
void probe_gpu(const NvmlSession& nvml, Gpu& gpu) {
  const auto answered = [&](nvmlReturn_t result) {
    if (means_gpu_is_down(result)) gpu.failure = nvml.describe(result);
    return result == NVML_SUCCESS;
  };
  nvmlDevice_t device = nullptr;
  if (!answered(NVML_CALL(nvml, nvmlDeviceGetHandleByIndex_v2, gpu.nvml_index, &device))) return;
  unsigned long long errors = 0;
  if (answered(NVML_CALL(nvml, nvmlDeviceGetTotalEccErrors, device,
                         NVML_MEMORY_ERROR_TYPE_UNCORRECTED, NVML_VOLATILE_ECC, &errors)) &&
      errors > 0) {
    emit(GpuFault{GpuFault::Kind::ecc_errors,
                  fmt::format("{} has had {} since the driver was loaded", name_of(gpu),
                              count_of(static_cast<int64_t>(errors), "uncorrected ECC error"))});
  }
  nvmlComputeMode_t mode = NVML_COMPUTEMODE_DEFAULT;
  if (answered(NVML_CALL(nvml, nvmlDeviceGetComputeMode, device, &mode)) &&
      mode != NVML_COMPUTEMODE_DEFAULT) {
    using enum ComputeMode::Kind;
    emit(ComputeMode{mode == NVML_COMPUTEMODE_PROHIBITED ? prohibited : exclusive,
                     static_cast<int>(gpu.nvml_index)});
  }
  // A divided GPU's processes may all be on other jobs' instances.
  if (gpu.mig_mode) return;
  // Only their number, since drivers differ in the size of a record. We make no context ourselves.
  unsigned users = 0;
  const nvmlReturn_t result =
      NVML_CALL(nvml, nvmlDeviceGetComputeRunningProcesses_v3, device, &users, nullptr);
  if (!answered(result) && result == NVML_ERROR_INSUFFICIENT_SIZE) {
    emit(GpuFault{GpuFault::Kind::in_use,
                  fmt::format("GPU {} is in use by {} other {}", gpu.nvml_index, users,
                              users == 1 ? "process" : "processes")});
  }
}

}  // namespace

void probe_gpu_health() {
  const Environment environment = current_environment();
  const NodeGpus granted = grant_in(environment);
  if ((granted.granted() && granted.tokens.empty()) || !open_if_present(NvmlSession::file)) return;
  const NvmlSession nvml;
  const GpuSurvey survey = survey_gpus(nvml);
  const GpuFaults faults = find_gpu_faults(survey, granted);
  using enum GpuFault::Kind;
  for (const std::string& fault : faults.of_job) emit(GpuFault{of_job, fault, faults.remedy});
  for (const std::string& fault : faults.beside_job)
    emit(GpuFault{beside_job, fault, faults.remedy});

  std::vector<Gpu> gpus = gpus_of_job(survey, granted, environment);
  for (Gpu& gpu : gpus) {
    probe_gpu(nvml, gpu);
    if (!gpu.failure.empty()) emit(GpuFault{down, describe_failure(gpu)});
  }
  if (!gpus.empty()) emit(GpuCount{GpuCount::Kind::in_nvml, static_cast<int>(gpus.size())});
}

}  // namespace xrun::doctor
