#include "scheduler_adapters/sge/programs.hpp"

#include <fmt/core.h>

#include "common/os/process.hpp"

namespace xrun {

std::string find_sge_program(const std::string& name, const Environment& environment) {
  const auto value = [&](const char* variable) {
    return lookup(environment, variable).value_or("");
  };
  const std::string path = fmt::format("{}:{}:{}/bin/{}", value("PATH"), value("SGE_BINARY_PATH"),
                                       value("SGE_ROOT"), value("ARC"));
  return find_in_path(name, {{"PATH", path}}).value_or(name);
}

}  // namespace xrun
