#include "scheduler_adapters/gpu_grant.hpp"

#include <algorithm>
#include <climits>
#include <span>

#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

using GpuTokens = std::vector<std::string>;

constexpr std::string_view decimal_digits = "0123456789";

bool is_uuid(std::string_view token) {
  return token.size() > 4 && (token.starts_with("GPU-") || token.starts_with("MIG-"));
}

std::optional<std::string> token_of_sge_id(std::string_view id) {
  const std::optional<int> index =
      parse_int(id.substr(id.find_last_not_of(decimal_digits) + 1), 0, 9999);
  const bool is_name_and_index =
      index && id.find_first_of(decimal_digits) > id.find_last_not_of(decimal_digits);
  if (parse_int(id, 0, 9999) || is_name_and_index) return std::to_string(*index);
  if (is_uuid(id)) return std::string(id);
  return std::nullopt;
}

// Up to the first entry that is not valid.
GpuTokens tokens_of_list(std::string_view list) {
  GpuTokens tokens;
  for (const std::string_view entry : split(list, ',')) {
    const std::string_view token = trim(entry);
    if (!is_uuid(token) && !parse_int(token, 0, INT_MAX)) break;
    tokens.emplace_back(token);
  }
  return tokens;
}

// A list that is empty, or names parts of GPUs as ZE_AFFINITY_MASK can, is left to its runtime.
std::optional<NodeGpus> read_other_vendors_list(const Environment& environment) {
  for (const auto& [source, name] : std::span(gpu_list_variables).subspan(1)) {
    const std::string list = lookup(environment, name).value_or("");
    GpuTokens tokens = tokens_of_list(list);
    if (!tokens.empty() && tokens.size() == split(list, ',').size()) {
      return NodeGpus{source, std::move(tokens)};
    }
  }
  return std::nullopt;
}

// Amounts such as SGE_HGR_gpu_mem=8G are granted in the same way, but are not devices.
bool is_sge_gpu_resource(std::string_view name) {
  if (!name.starts_with("SGE_HGR_")) return false;
  const std::string lower = to_lower(name);
  return lower.starts_with("sge_hgr_gpu") && lower.find("mem") == std::string::npos;
}

// Open Cluster Scheduler prints an amount with decimals, which no id has.
bool is_sge_amount(std::string_view value) {
  return std::ranges::count(value, '.') == 1 &&
         value.find_first_not_of("0123456789.") == value.npos;
}

std::optional<NodeGpus> read_sge_gpu_grant(const Environment& environment) {
  GpuTokens tokens;
  for (const auto& [name, value] : environment) {
    if (!is_sge_gpu_resource(name) || is_sge_amount(trim(value))) continue;
    std::string ids = value;
    std::replace(ids.begin(), ids.end(), ',', ' ');
    for (const std::string_view id : split_words(ids)) {
      const std::optional<std::string> token = token_of_sge_id(id);
      if (!token) {
        refuse_input(
            "{} holds {}, which names no GPU; set CUDA_VISIBLE_DEVICES on each node, or "
            "use --gpu-bind none",
            name, quote(id));
      }
      if (std::find(tokens.begin(), tokens.end(), *token) == tokens.end()) tokens.push_back(*token);
    }
  }
  if (tokens.empty()) return std::nullopt;
  return NodeGpus{NodeGpus::Source::scheduler, std::move(tokens)};
}

std::optional<NodeGpus> read_first_grant(const Environment& environment) {
  if (const auto list = lookup(environment, "CUDA_VISIBLE_DEVICES")) {
    return NodeGpus{NodeGpus::Source::cuda_visible_devices, tokens_of_list(*list)};
  }
  std::optional<NodeGpus> sge = read_sge_gpu_grant(environment);
  std::optional<NodeGpus> other = read_other_vendors_list(environment);
  // A site's prolog has then passed SGE's ids on, and they must not be applied a second time.
  if (!sge || (other && other->tokens == sge->tokens)) return other;
  return sge;
}

}  // namespace

bool is_gpu_list_variable(std::string_view name) {
  return name == "NVIDIA_VISIBLE_DEVICES" ||
         std::ranges::count(gpu_list_variables, name, &GpuListVariable::name) > 0;
}

std::optional<NodeGpus> read_gpu_grant(const Environment& environment) {
  std::optional<NodeGpus> grant = read_first_grant(environment);
  if (grant && grant->source != NodeGpus::Source::rocr_visible_devices) {
    grant->rocr_list = lookup(environment, "ROCR_VISIBLE_DEVICES").value_or("");
  }
  return grant;
}

std::optional<int> read_sge_gpu_count(const Environment& environment) {
  for (const auto& [name, value] : environment) {
    const std::string_view amount = trim(value);
    if (!is_sge_gpu_resource(name) || !is_sge_amount(amount)) continue;
    if (const auto count = parse_int(amount.substr(0, amount.find('.')), 1, 9999)) return count;
  }
  return std::nullopt;
}

}  // namespace xrun
