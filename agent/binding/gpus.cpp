#include "agent/binding/gpus.hpp"

#include <algorithm>
#include <climits>

#include "common/text.hpp"
#include "scheduler_adapters/gpu_grant.hpp"

namespace xrun {
namespace {

bool any_in_mig_mode(const std::vector<Gpu>& gpus) {
  return std::ranges::any_of(gpus, &Gpu::mig_mode);
}

bool all_have_bus_ids(const std::vector<Gpu>& gpus) {
  return std::ranges::none_of(gpus, &std::string::empty, &Gpu::bus_id);
}

GpuMatch unknown(std::string reason) { return {.why_unknown = std::move(reason)}; }

GpuMatch match_index(int index, const Environment& environment, const std::vector<Gpu>& gpus) {
  if (any_in_mig_mode(gpus)) return unknown("on a node with MIG, only a UUID tells");
  if (index >= std::ssize(gpus)) {
    return unknown("NVML lists only " + count_of(std::ssize(gpus), "usable GPU"));
  }
  if (gpus.size() > 1 && lookup(environment, "CUDA_DEVICE_ORDER") != "PCI_BUS_ID") {
    return unknown("CUDA numbers the fastest first; set CUDA_DEVICE_ORDER=PCI_BUS_ID");
  }
  if (gpus.size() > 1 && !all_have_bus_ids(gpus)) return unknown("NVML gives no bus ids");
  return {&gpus[index], gpus[index].uuid};
}

GpuMatch match_uuid(std::string_view token, const std::vector<Gpu>& gpus) {
  // Drivers before R470 name an instance MIG-<its GPU's UUID>/<GPU instance>/<compute instance>.
  const bool names_parent = token.starts_with("MIG-GPU-");
  const std::string prefix = to_lower(names_parent ? token.substr(4, token.find('/') - 4) : token);
  std::vector<GpuMatch> matches;
  for (const Gpu& gpu : gpus) {
    if (to_lower(gpu.uuid).starts_with(prefix)) {
      matches.push_back({&gpu, names_parent ? std::string(token) : gpu.uuid});
    }
    for (const std::string& uuid : gpu.mig_uuids) {
      if (to_lower(uuid).starts_with(prefix)) matches.push_back({&gpu, uuid});
    }
  }
  if (matches.size() == 1) return matches.front();
  return unknown(matches.empty() ? "NVML lists no such UUID" : "several UUIDs begin so");
}

}  // namespace

NodeGpus find_node_gpus(const Environment& environment) {
  std::optional<NodeGpus> grant = read_gpu_grant(environment);
  // Another vendor's list says nothing about NVIDIA's GPUs.
  if (grant && (grant->binds_cuda() || usable_gpus().empty())) return std::move(*grant);
  return {NodeGpus::Source::driver, tokens_for(usable_gpus())};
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
