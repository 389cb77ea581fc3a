#include "agent/binding/gpus.hpp"

#include <algorithm>
#include <climits>

#include "common/error.hpp"
#include "common/gpu/nvml_faults.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/gpu_grant.hpp"

namespace xrun {
namespace {

bool all_have_bus_ids(const std::vector<Gpu>& gpus) {
  return std::ranges::none_of(gpus, &std::string::empty, &Gpu::bus_id);
}

GpuMatch unknown(std::string reason) { return {.why_unknown = std::move(reason)}; }

GpuMatch match_index(int index, const Environment& environment, const std::vector<Gpu>& gpus) {
  if (any_in_mig_mode(gpus)) return unknown("on a node with MIG, only a UUID tells");
  if (index >= std::ssize(gpus)) {
    return unknown("NVML lists only " + count_of(std::ssize(gpus), "usable GPU"));
  }
  if (gpus[index].follows_failed_gpu) return unknown("after a failed GPU, only a UUID tells");
  if (gpus.size() > 1 && lookup(environment, "CUDA_DEVICE_ORDER") != "PCI_BUS_ID") {
    return unknown("CUDA numbers the fastest first; set CUDA_DEVICE_ORDER=PCI_BUS_ID");
  }
  if (gpus.size() > 1 && !all_have_bus_ids(gpus)) return unknown("NVML gives no bus ids");
  return {&gpus[index], gpus[index].uuid};
}

GpuMatch match_uuid(std::string_view token, const std::vector<Gpu>& gpus) {
  const bool names_parent = token.starts_with("MIG-GPU-");
  std::vector<GpuMatch> matches;
  for (const Gpu& gpu : gpus) {
    if (names_uuid(token, gpu.uuid)) {
      matches.push_back({&gpu, names_parent ? std::string(token) : gpu.uuid});
    }
    for (const std::string& uuid : gpu.mig_uuids) {
      if (names_uuid(token, uuid)) matches.push_back({&gpu, uuid});
    }
  }
  if (matches.size() == 1) return matches.front();
  return unknown(matches.empty() ? "NVML lists no such UUID" : "several UUIDs begin so");
}

// A job that was granted no GPU has no need of NVML.
bool needs_nvml(const NodeGpus& gpus) { return !gpus.granted() || !gpus.tokens.empty(); }

std::string refusal_for(const GpuFaults& faults) {
  if (faults.of_job.empty()) return "";
  return fmt::format("{}; {}; --gpu-bind none starts the job regardless", join(faults.of_job, "; "),
                     faults.remedy);
}

}  // namespace

NodeGpus find_node_gpus(const Environment& environment) {
  NodeGpus gpus = read_gpu_grant(environment).value_or(NodeGpus{});
  if (!needs_nvml(gpus)) return gpus;
  // Asked with a grant too, because later the agent has heartbeats to send.
  const GpuSurvey& survey = first_gpu_survey();
  // Another vendor's list says nothing about NVIDIA's GPUs.
  if (gpus.granted() && (gpus.binds_cuda() || survey.usable.empty())) return gpus;
  gpus = {NodeGpus::Source::driver, tokens_for(survey.usable)};
  // Otherwise the launcher would blame the job for wanting too many.
  for (size_t i = 0; i < survey.failed.size() && !any_in_mig_mode(survey.usable); ++i) {
    gpus.tokens.push_back(std::to_string(gpus.tokens.size()));
  }
  return gpus;
}

std::string reason_to_refuse(const NodeGpus& gpus) {
  return needs_nvml(gpus) ? refusal_for(find_gpu_faults(first_gpu_survey(), gpus)) : "";
}

void check_gpus(const NodeGpus& gpus, int attempt, std::vector<Diagnostic>& notices) {
  if (!needs_nvml(gpus)) return;
  const GpuSurvey survey = attempt == 0 ? first_gpu_survey() : survey_gpus(NvmlSession());
  const GpuFaults faults = find_gpu_faults(survey, gpus);
  if (!faults.of_job.empty()) fail(Cause::gpu_fault, "{}", refusal_for(faults));
  if (!gpus.granted() && tokens_for(survey.usable).size() < gpus.tokens.size()) {
    fail("NVML now lists only {} of the {} that the job began with; see nvidia-smi -L",
         tokens_for(survey.usable).size(), count_of(std::ssize(gpus.tokens), "GPU"));
  }
  if (!faults.beside_job.empty()) {
    notices.emplace_back(fmt::format("{}; {}", join(faults.beside_job, "; "), faults.remedy),
                         Cause::gpu_fault);
  }
}

bool bus_order_is_harmless(const NodeGpus& granted, const std::vector<Gpu>& gpus) {
  return gpus.size() > 1 && !any_in_mig_mode(gpus) && all_have_bus_ids(gpus) &&
         granted.tokens == tokens_for(gpus) &&
         std::ranges::count(gpus, gpus.front().model, &Gpu::model) == std::ssize(gpus);
}

GpuMatch match_gpu(std::string_view token, const Environment& environment,
                   const std::vector<Gpu>& gpus) {
  if (gpus.empty()) return unknown("NVML lists no GPU");
  const std::optional<int> index = parse_int(token, 0, INT_MAX);
  return index ? match_index(*index, environment, gpus) : match_uuid(token, gpus);
}

}  // namespace xrun
