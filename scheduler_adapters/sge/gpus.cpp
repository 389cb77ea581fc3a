#include "scheduler_adapters/sge/gpus.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/gpu/gpu_lists.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

std::optional<std::string> token_of_sge_id(std::string_view id) {
  const std::optional<int> index =
      parse_int(id.substr(id.find_last_not_of(decimal_digits) + 1), 0, 9999);
  const bool is_name_and_index =
      index && id.find_first_of(decimal_digits) > id.find_last_not_of(decimal_digits);
  if (parse_int(id, 0, 9999) || is_name_and_index) return std::to_string(*index);
  if (is_gpu_uuid(id)) return std::string(id);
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

}  // namespace

std::vector<std::string> read_sge_gpus(const Environment& environment) {
  std::vector<std::string> tokens;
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
  return tokens;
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
