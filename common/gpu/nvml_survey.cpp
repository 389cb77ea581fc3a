#include "common/gpu/nvml_survey.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "common/text/text.hpp"

namespace xrun {
namespace {

bool is_denial(nvmlReturn_t error) {
  return error == NVML_ERROR_NO_PERMISSION || error == NVML_ERROR_OPERATING_SYSTEM;
}

// Clusters often install the library on nodes without a GPU too.
bool means_no_driver(nvmlReturn_t error) {
  return is_denial(error) || error == NVML_ERROR_LIBRARY_NOT_FOUND ||
         error == NVML_ERROR_DRIVER_NOT_LOADED || error == NVML_ERROR_GPU_NOT_FOUND ||
         error == NVML_ERROR_NOT_SUPPORTED;
}

// As an old driver, a virtual GPU or an empty MIG place answers.
bool means_no_answer(nvmlReturn_t error) {
  return is_denial(error) || error == NVML_ERROR_NOT_SUPPORTED || error == NVML_ERROR_NOT_FOUND ||
         error == NVML_ERROR_FUNCTION_NOT_FOUND || error == NVML_ERROR_INVALID_ARGUMENT;
}

// Asks about one GPU, and keeps the first error that shows it to have failed.
class GpuReader {
 public:
  GpuReader(const NvmlSession& nvml, nvmlDevice_t device, Gpu& gpu)
      : nvml_(nvml), device_(device), gpu_(gpu) {}

  void read() {
    gpu_.uuid = uuid_of(device_);
    if (nvmlPciInfo_t pci{}; answered(NVML_CALL(nvml_, nvmlDeviceGetPciInfo_v3, device_, &pci))) {
      gpu_.bus_id = fmt::format("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device);
      gpu_.model = pci.pciDeviceId;
    }
    read_near_cpus();
    unsigned mode = 0;
    unsigned after_reset = 0;
    gpu_.mig_mode =
        answered(NVML_CALL(nvml_, nvmlDeviceGetMigMode, device_, &mode, &after_reset)) &&
        mode == NVML_DEVICE_MIG_ENABLE;
    if (gpu_.mig_mode) read_mig_instances();
  }

 private:
  bool answered(nvmlReturn_t result) {
    if (result == NVML_SUCCESS) return true;
    if (!means_no_answer(result) && gpu_.failure.empty()) gpu_.failure = nvml_.describe(result);
    return false;
  }

  std::string uuid_of(nvmlDevice_t device) {
    char uuid[NVML_DEVICE_UUID_V2_BUFFER_SIZE] = {};
    return answered(NVML_CALL(nvml_, nvmlDeviceGetUUID, device, uuid, sizeof uuid)) ? uuid : "";
  }

  void read_near_cpus() {
    constexpr int most_cpus = 4096;
    constexpr int word_bits = sizeof(unsigned long) * CHAR_BIT;
    unsigned long mask[most_cpus / word_bits] = {};
    const nvmlReturn_t result = NVML_CALL(nvml_, nvmlDeviceGetCpuAffinityWithinScope, device_,
                                          std::size(mask), mask, NVML_AFFINITY_SCOPE_NODE);
    // A job can do without the answer, so a vague error is none of the GPU's.
    if ((result != NVML_SUCCESS && !means_gpu_is_down(result)) || !answered(result)) return;
    for (int cpu = 0; cpu < most_cpus; ++cpu) {
      if ((mask[cpu / word_bits] >> (cpu % word_bits) & 1) != 0) gpu_.near_cpus.push_back(cpu);
    }
  }

  void read_mig_instances() {
    unsigned places = 0;
    if (!answered(NVML_CALL(nvml_, nvmlDeviceGetMaxMigDeviceCount, device_, &places))) return;
    for (unsigned place = 0; place < places; ++place) {
      nvmlDevice_t instance = nullptr;
      if (answered(
              NVML_CALL(nvml_, nvmlDeviceGetMigDeviceHandleByIndex, device_, place, &instance))) {
        std::string uuid = uuid_of(instance);
        if (!uuid.empty()) gpu_.mig_uuids.push_back(std::move(uuid));
      }
    }
  }

  const NvmlSession& nvml_;
  nvmlDevice_t device_;
  Gpu& gpu_;
};

}  // namespace

GpuSurvey survey_gpus(const NvmlSession& nvml) {
  unsigned count = 0;
  if (const auto error = NVML_CALL(nvml, nvmlDeviceGetCount_v2, &count); error != NVML_SUCCESS) {
    return {.driver_failure = means_no_driver(error) ? "" : nvml.describe(error)};
  }
  GpuSurvey survey;
  int position = 0;
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t device = nullptr;
    const nvmlReturn_t result = NVML_CALL(nvml, nvmlDeviceGetHandleByIndex_v2, index, &device);
    if (is_denial(result)) {
      survey.some_are_hidden = true;
      continue;
    }
    Gpu gpu{
        .nvml_index = index, .position = position++, .follows_failed_gpu = !survey.failed.empty()};
    if (result == NVML_SUCCESS) {
      GpuReader(nvml, device, gpu).read();
    } else {
      gpu.failure = nvml.describe(result);
    }
    (gpu.failure.empty() ? survey.usable : survey.failed).push_back(std::move(gpu));
  }
  // A domain may have more than four digits.
  std::sort(survey.usable.begin(), survey.usable.end(), [](const Gpu& a, const Gpu& b) {
    return std::pair(a.bus_id.size(), a.bus_id) < std::pair(b.bus_id.size(), b.bus_id);
  });
  return survey;
}

bool means_gpu_is_down(nvmlReturn_t error) {
  return error == NVML_ERROR_GPU_IS_LOST || error == NVML_ERROR_RESET_REQUIRED ||
         error == NVML_ERROR_INSUFFICIENT_POWER || error == NVML_ERROR_IRQ_ISSUE;
}

bool any_in_mig_mode(const std::vector<Gpu>& gpus) {
  return std::ranges::any_of(gpus, &Gpu::mig_mode);
}

std::vector<std::string> tokens_for(const std::vector<Gpu>& gpus) {
  const bool by_uuid = any_in_mig_mode(gpus);
  std::vector<std::string> tokens;
  for (const Gpu& gpu : gpus) {
    if (!by_uuid) {
      tokens.push_back(std::to_string(tokens.size()));
    } else if (gpu.mig_mode) {
      tokens.insert(tokens.end(), gpu.mig_uuids.begin(), gpu.mig_uuids.end());
    } else if (!gpu.uuid.empty()) {
      tokens.push_back(gpu.uuid);
    }
  }
  return tokens;
}

bool names_uuid(std::string_view token, std::string_view uuid) {
  // Drivers before R470 name an instance MIG-<its GPU's UUID>/<GPU instance>/<compute instance>.
  if (token.starts_with("MIG-GPU-")) token = token.substr(4, token.find('/') - 4);
  return to_lower(uuid).starts_with(to_lower(token));
}

bool names_by_uuid(std::string_view token, const Gpu& gpu) {
  const auto fits = [&](const std::string& uuid) { return names_uuid(token, uuid); };
  return fits(gpu.uuid) || std::ranges::any_of(gpu.mig_uuids, fits);
}

}  // namespace xrun
