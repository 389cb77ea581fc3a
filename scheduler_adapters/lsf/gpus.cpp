#include "scheduler_adapters/lsf/gpus.hpp"

#include <algorithm>
#include <climits>
#include <map>

#include "common/gpu/gpu_lists.hpp"
#include "common/text/text.hpp"

namespace xrun {

bool is_lsf_gpu_variable(std::string_view name) {
  return name == "CUDA_VISIBLE_DEVICES_ORIG" ||
         is_gpu_list_variable(name.substr(0, name.find_last_not_of("0123456789") + 1));
}

std::vector<std::string> read_lsf_gpus(const Environment& environment) {
  constexpr std::string_view prefix = "CUDA_VISIBLE_DEVICES";
  // A client of MPS counts within its server's GPUs, so the host's numbers would be wrong.
  if (!environment.contains("LSB_JOBID") || environment.contains("CUDA_MPS_PIPE_DIRECTORY"))
    return {};
  std::map<int, std::string_view> lists;
  for (const auto& [name, list] : environment) {
    if (!name.starts_with(prefix)) continue;
    if (const auto task = parse_int(name.substr(prefix.size()), 0, INT_MAX)) lists[*task] = list;
  }
  std::vector<std::string> tokens;
  for (const auto& [task, list] : lists) {
    for (const std::string& token : gpu_tokens_in(list)) {
      if (std::ranges::count(tokens, token) == 0) tokens.push_back(token);
    }
  }
  return tokens;
}

}  // namespace xrun
