#include "scheduler_adapters/interface/scheduler.hpp"

#include <fmt/core.h>

#include "common/text/text.hpp"

namespace xrun {

Variable first_variable(const Environment& environment,
                        std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const auto found = environment.find(name);
    if (found != environment.end() && !trim(found->second).empty()) {
      return {found->first, found->second};
    }
  }
  return {std::string(*names.begin()), {}};
}

std::string describe_job(std::string_view scheduler, const Variable& job_id) {
  if (!job_id) return fmt::format("the {} job", scheduler);
  return fmt::format("{} job {}", scheduler, job_id.value);
}

}  // namespace xrun
