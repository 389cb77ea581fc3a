#include "common/gpu/nvml_faults.hpp"

#include <algorithm>
#include <climits>
#include <set>

#include "common/error.hpp"
#include "common/net/socket.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

bool may_name(const std::string& token, const Gpu& failed, const GpuSurvey& survey) {
  if (const std::optional<int> index = parse_int(token, 0, INT_MAX)) {
    // In a cgroup the indices count the job's own GPUs, and the failed one may lie outside it.
    if (survey.some_are_hidden) return *index >= std::ssize(survey.usable);
    return *index == failed.position;
  }
  const auto is_named = [&](const Gpu& gpu) { return names_by_uuid(token, gpu); };
  if (std::ranges::any_of(survey.usable, is_named)) return false;
  // A lost GPU tells neither its own UUID nor those of its instances.
  return is_named(failed) || is_mig_instance(token) ||
         (token.starts_with("GPU-") && failed.uuid.empty());
}

}  // namespace

std::string name_of(const Gpu& gpu) {
  std::vector<std::string> names;
  if (!gpu.uuid.empty()) names.push_back(gpu.uuid);
  if (!gpu.bus_id.empty()) names.push_back("bus " + gpu.bus_id);
  return fmt::format("GPU {}{}", gpu.nvml_index,
                     names.empty() ? "" : " (" + join(names, ", ") + ")");
}

std::string describe_failure(const Gpu& gpu) {
  return fmt::format("{} has failed ({})", name_of(gpu), gpu.failure);
}

GpuFaults find_gpu_faults(const GpuSurvey& survey, const NodeGpus& gpus) {
  GpuFaults faults;
  if (gpus.granted() && gpus.tokens.empty()) return faults;
  if (!survey.driver_failure.empty()) {
    // No refusal: the job may need no GPU, and CUDA sometimes works where NVML does not.
    faults.beside_job.push_back(
        fmt::format("the NVIDIA driver does not work ({})", survey.driver_failure));
    faults.remedy = gpus.granted() ? "CUDA may fail too, until the driver is reloaded"
                                   : "ranks get no GPU until the driver is reloaded";
    return faults;
  }
  for (const Gpu& gpu : survey.failed) {
    const auto names_it = [&](const std::string& token) { return may_name(token, gpu, survey); };
    const bool is_jobs = !gpus.granted() || std::ranges::any_of(gpus.tokens, names_it);
    (is_jobs ? faults.of_job : faults.beside_job).push_back(describe_failure(gpu));
  }
  // After a restart, the driver may no longer count a GPU that the scheduler still deals out.
  const std::set<std::string> granted(gpus.tokens.begin(), gpus.tokens.end());
  const bool lacks_some =
      gpus.granted() && gpus.binds_cuda() && granted.size() > survey.usable.size();
  if (lacks_some && !survey.usable.empty() && survey.failed.empty() &&
      std::ranges::none_of(survey.usable, &Gpu::mig_mode)) {
    faults.beside_job.push_back(fmt::format("the job was granted {} GPUs, but NVML lists only {}",
                                            granted.size(), survey.usable.size()));
    faults.remedy = "CUDA will not find them all; see nvidia-smi -L";
  } else if (!faults.of_job.empty()) {
    faults.remedy =
        "have the host repaired or restarted, and until then use another, or list the UUIDs of "
        "the job's working GPUs (nvidia-smi -L) in CUDA_VISIBLE_DEVICES";
  } else if (!faults.beside_job.empty()) {
    faults.remedy =
        "that is outside the job's grant, but NCCL may fail to start on this host, and CUDA's "
        "indices may have shifted; UUIDs in CUDA_VISIBLE_DEVICES do not shift";
  }
  return faults;
}

int count_gpus_or_refuse() {
  const GpuSurvey survey = survey_gpus(NvmlSession());
  const GpuFaults faults = find_gpu_faults(survey, {});
  if (!faults.of_job.empty()) {
    fail("{}: {}; {}", this_host_name(), join(faults.of_job, "; "), faults.remedy);
  }
  return static_cast<int>(survey.usable.size());
}

}  // namespace xrun
