#include "agent/binding/gpu_binding.hpp"

#include <algorithm>
#include <climits>
#include <span>

#include "common/gpu/gpu_lists.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

size_t position_of_gpu(const Launch& launch, const NodeGpus& gpus, int local_rank, int nth) {
  return (size_t{1} * local_rank * launch.gpus_per_rank + nth) % gpus.tokens.size();
}

// Sets the variable that the grant came in, and those that repeat it for other runtimes. AMD's
// runtimes count within ROCR_VISIBLE_DEVICES, so it is never narrowed along with another list.
void show_only(const std::vector<std::string>& visible, const NodeGpus& gpus,
               Environment& environment) {
  using enum NodeGpus::Source;
  const std::string whole_grant = join(gpus.tokens, ",");
  const bool by_cuda =
      gpus.binds_cuda() || lookup(environment, "CUDA_VISIBLE_DEVICES") == whole_grant;
  const NodeGpus::Source own = by_cuda ? cuda_visible_devices : gpus.source;
  for (const auto& [source, name] : gpu_list_variables) {
    if (source == own) {
      environment[name] = join(visible, ",");
    } else if (visible != gpus.tokens && source != rocr_visible_devices &&
               lookup(environment, name) == whole_grant) {
      if (own == rocr_visible_devices) {
        environment.erase(name);
      } else {
        environment[name] = join(visible, ",");
      }
    }
  }
  // An agent that ssh started has the launcher's grant, but not its variables.
  if (!gpus.rocr_list.empty()) environment.try_emplace("ROCR_VISIBLE_DEVICES", gpus.rocr_list);
}

}  // namespace

std::vector<std::string> gpus_of_rank(const Launch& launch, const NodeGpus& gpus, int local_rank) {
  if (launch.gpu_binding == GpuBinding::none || gpus.tokens.empty()) return {};
  std::vector<std::string> own(launch.gpus_per_rank);
  for (int nth = 0; nth < launch.gpus_per_rank; ++nth) {
    own[nth] = gpus.tokens[position_of_gpu(launch, gpus, local_rank, nth)];
  }
  return own;
}

void bind_gpus(const Launch& launch, const NodeGpus& gpus, int local_rank,
               Environment& environment) {
  environment.erase("XRUN_GPU");
  environment.erase("XRUN_GPUS");
  environment.erase("XRUN_GPU_BIND");
  const std::vector<std::string> own = gpus_of_rank(launch, gpus, local_rank);
  if (own.empty()) return;
  // Shown several MIG instances, CUDA may take the first and hide all else, whole GPUs included.
  // Before driver R570 a process gets only one.
  const bool isolate =
      launch.gpu_binding == GpuBinding::isolate || std::ranges::any_of(own, is_mig_instance);
  std::vector<std::string> visible = isolate ? own : gpus.tokens;
  if (!isolate) std::erase_if(visible, is_mig_instance);

  std::vector<std::string> ordinals(own.size());
  for (int nth = 0; nth < std::ssize(own); ++nth) {
    const auto before =
        std::span(gpus.tokens).first(position_of_gpu(launch, gpus, local_rank, nth));
    const auto hidden = std::ranges::count_if(before, is_mig_instance);
    ordinals[nth] = std::to_string(isolate ? nth : std::ssize(before) - hidden);
  }
  environment["XRUN_GPU"] = ordinals.front();
  environment["XRUN_GPUS"] = join(ordinals, ",");
  environment["XRUN_GPU_BIND"] = isolate ? "isolate" : "shared";
  const bool by_uuid = !parse_int(own.front(), 0, INT_MAX);
  if (isolate || gpus.granted() || by_uuid) show_only(visible, gpus, environment);
  // A scheduler counts in bus order; CUDA puts the fastest first, which may be somebody else's.
  if (gpus.source == NodeGpus::Source::scheduler) environment["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
}

}  // namespace xrun
