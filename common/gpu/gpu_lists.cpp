#include "common/gpu/gpu_lists.hpp"

#include <algorithm>
#include <climits>

#include "common/text/text.hpp"

namespace xrun {

bool is_gpu_list_variable(std::string_view name) {
  return name == "NVIDIA_VISIBLE_DEVICES" ||
         std::ranges::count(gpu_list_variables, name, &GpuListVariable::name) > 0;
}

bool is_gpu_uuid(std::string_view token) {
  return token.size() > 4 && (token.starts_with("GPU-") || token.starts_with("MIG-"));
}

std::vector<std::string> gpu_tokens_in(std::string_view list) {
  std::vector<std::string> tokens;
  for (const std::string_view entry : split(list, ',')) {
    const std::string_view token = trim(entry);
    if (!is_gpu_uuid(token) && !parse_int(token, 0, INT_MAX)) break;
    tokens.emplace_back(token);
  }
  return tokens;
}

}  // namespace xrun
