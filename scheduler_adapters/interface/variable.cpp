#include "scheduler_adapters/interface/variable.hpp"

#include "common/text/text.hpp"

namespace xrun {

Variable first_variable(const Environment& environment,
                        std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const auto found = name.empty() ? environment.end() : environment.find(name);
    if (found != environment.end() && !trim(found->second).empty()) {
      return {found->first, found->second};
    }
  }
  return {std::string(*names.begin()), {}};
}

}  // namespace xrun
