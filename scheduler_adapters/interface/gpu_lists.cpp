#include "scheduler_adapters/interface/gpu_lists.hpp"

#include <algorithm>

namespace xrun {

bool is_gpu_list_variable(std::string_view name) {
  return name == "NVIDIA_VISIBLE_DEVICES" ||
         std::ranges::count(gpu_list_variables, name, &GpuListVariable::name) > 0;
}

bool is_gpu_uuid(std::string_view token) {
  return token.size() > 4 && (token.starts_with("GPU-") || token.starts_with("MIG-"));
}

}  // namespace xrun
