#include "agent/inspection/usage/gpu_use.hpp"

#include <algorithm>
#include <climits>

#include "agent/binding/gpus.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr unsigned most_processes_on_gpu = 256;

struct GpuReading {
  std::optional<GpuUse> use;
  std::map<pid_t, uint64_t> bytes_by_process;
};

GpuReading read_gpu(const NvmlSession& nvml, const Gpu& gpu) {
  nvmlDevice_t device = nullptr;
  nvmlUtilization_t rates{};
  nvmlMemory_t memory{};
  if (NVML_CALL(nvml, nvmlDeviceGetHandleByIndex_v2, gpu.nvml_index, &device) != NVML_SUCCESS ||
      NVML_CALL(nvml, nvmlDeviceGetUtilizationRates, device, &rates) != NVML_SUCCESS ||
      NVML_CALL(nvml, nvmlDeviceGetMemoryInfo, device, &memory) != NVML_SUCCESS) {
    return {};
  }
  GpuReading reading{GpuUse{static_cast<int>(rates.gpu), static_cast<int64_t>(memory.used)}};
  unsigned count = most_processes_on_gpu;
  std::vector<nvmlProcessInfo_t> processes(count);
  const nvmlReturn_t result =
      NVML_CALL(nvml, nvmlDeviceGetComputeRunningProcesses_v3, device, &count, processes.data());
  processes.resize(result == NVML_SUCCESS ? count : 0);
  for (const nvmlProcessInfo_t& process : processes)
    reading.bytes_by_process[static_cast<pid_t>(process.pid)] = process.usedGpuMemory;
  return reading;
}

// These two give positions in `gpus`.
std::vector<size_t> gpus_bound_to(Environment variables, const std::vector<Gpu>& gpus) {
  if (bus_order_is_harmless({.tokens = tokens_for(gpus)}, gpus))
    variables.emplace("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
  const std::string ordinals = lookup(variables, "XRUN_GPUS").value_or("");
  const std::string list =
      lookup(variables, "CUDA_VISIBLE_DEVICES").value_or(join(tokens_for(gpus), ","));
  const std::vector<std::string_view> visible = split(list, ',');
  std::vector<size_t> bound;
  for (const std::string_view word : split(ordinals, ',')) {
    const std::optional<int> ordinal = parse_int(word, 0, static_cast<int>(visible.size()) - 1);
    const Gpu* gpu = ordinal ? match_gpu(visible[*ordinal], variables, gpus).gpu : nullptr;
    if (gpu != nullptr) bound.push_back(gpu - gpus.data());
  }
  return bound;
}

// A process often has a small context on its neighbours' GPUs too, so the most memory comes first.
std::vector<size_t> gpus_used_by(pid_t pid, const std::vector<GpuReading>& readings) {
  std::vector<size_t> used;
  for (size_t i = 0; i < readings.size(); ++i) {
    if (readings[i].bytes_by_process.contains(pid)) used.push_back(i);
  }
  std::ranges::stable_sort(used, std::greater(),
                           [&](size_t i) { return readings[i].bytes_by_process.at(pid); });
  return used;
}

std::optional<GpuUse> use_of(const std::vector<size_t>& own,
                             const std::vector<GpuReading>& readings) {
  if (own.empty()) return std::nullopt;
  GpuUse total;
  for (const size_t i : own) {
    const std::optional<GpuUse>& use = readings[i].use;
    if (!use) return std::nullopt;
    total.percent_busy += use->percent_busy;
    total.memory_bytes += use->memory_bytes;
  }
  total.percent_busy /= static_cast<int>(own.size());
  return total;
}

}  // namespace

Environment gpu_variables_in(const Environment& environment) {
  Environment variables;
  if (!environment.contains("XRUN_GPUS")) return variables;
  for (const char* name : {"XRUN_GPUS", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"}) {
    if (const auto value = lookup(environment, name)) variables[name] = *value;
  }
  return variables;
}

std::map<int, GpuUse> read_gpu_use(const std::map<int, GpuUser>& ranks) {
  const std::vector<Gpu>& gpus = usable_gpus();
  if (gpus.empty()) return {};
  thread_local const NvmlSession nvml;
  std::vector<GpuReading> readings;
  readings.reserve(gpus.size());
  for (const Gpu& gpu : gpus) readings.push_back(read_gpu(nvml, gpu));

  std::map<int, GpuUse> uses;
  for (const auto& [rank, user] : ranks) {
    // A program may choose a GPU by itself. But in a container, NVML knows it by another pid.
    const std::vector<size_t> bound = gpus_bound_to(user.variables, gpus);
    std::vector<size_t> used = gpus_used_by(user.pid, readings);
    used.resize(std::min(used.size(), std::max<size_t>(bound.size(), 1)));
    if (const auto use = use_of(used.empty() ? bound : used, readings)) uses[rank] = *use;
  }
  return uses;
}

}  // namespace xrun
