#include "scheduler_adapters/gpu_grant.hpp"

#include <span>

#include "common/text/text.hpp"
#include "scheduler_adapters/schedulers.hpp"

namespace xrun {
namespace {

using GpuTokens = std::vector<std::string>;

// A list that is empty, or names parts of GPUs as ZE_AFFINITY_MASK can, is left to its runtime.
std::optional<NodeGpus> read_other_vendors_list(const Environment& environment) {
  for (const auto& [source, name] : std::span(gpu_list_variables).subspan(1)) {
    const std::string list = lookup(environment, name).value_or("");
    GpuTokens tokens = gpu_tokens_in(list);
    if (!tokens.empty() && tokens.size() == split(list, ',').size()) {
      return NodeGpus{source, std::move(tokens)};
    }
  }
  return std::nullopt;
}

// Every scheduler is asked, since a task's variables may describe no allocation.
std::optional<NodeGpus> read_schedulers_grant(const Environment& environment) {
  for (const Scheduler* scheduler : all_schedulers()) {
    GpuTokens tokens = scheduler->granted_gpus(environment);
    if (!tokens.empty()) return NodeGpus{NodeGpus::Source::scheduler, std::move(tokens)};
  }
  return std::nullopt;
}

std::optional<NodeGpus> read_first_grant(const Environment& environment) {
  if (const auto list = lookup(environment, "CUDA_VISIBLE_DEVICES")) {
    return NodeGpus{NodeGpus::Source::cuda_visible_devices, gpu_tokens_in(*list)};
  }
  std::optional<NodeGpus> granted = read_schedulers_grant(environment);
  std::optional<NodeGpus> other = read_other_vendors_list(environment);
  // A site's prolog has then passed the scheduler's ids on, and they must not be applied twice.
  if (!granted || (other && other->tokens == granted->tokens)) return other;
  return granted;
}

}  // namespace

std::optional<NodeGpus> read_gpu_grant(const Environment& environment) {
  std::optional<NodeGpus> grant = read_first_grant(environment);
  if (grant && grant->source != NodeGpus::Source::rocr_visible_devices) {
    grant->rocr_list = lookup(environment, "ROCR_VISIBLE_DEVICES").value_or("");
  }
  return grant;
}

}  // namespace xrun
