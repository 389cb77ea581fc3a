#include "launcher/cli/foreign/translation.hpp"

#include <utility>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/foreign/unsupported_flags.hpp"

namespace xrun {

const std::vector<FlagFamily>& foreign_families() {
  static const std::vector<FlagFamily> all = {{"mpirun and mpiexec", mpirun_flags()},
                                              {"horovodrun", horovodrun_flags()},
                                              {"torchrun", torchrun_flags()},
                                              {"deepspeed", deepspeed_flags()},
                                              {"accelerate launch", accelerate_flags()}};
  return all;
}

std::string Translation::value() {
  std::string text = value_or_empty();
  if (text.empty()) refuse_input("{} needs a value", flag());
  return text;
}

void Translation::set_variable(const std::string& name, const std::string& text) {
  as_own("-x", name + "=" + text);
}

ForeignFlag same_as(const std::string& own, std::string names, std::string values) {
  const bool takes_value = !values.empty();
  return {std::move(names), std::move(values), own, [own, takes_value](Translation& t) {
            t.as_own(own, takes_value ? std::optional(t.value()) : std::nullopt);
          }};
}

ForeignFlag always_so(std::string names, const std::string& what) {
  return {std::move(names), "", "not needed: " + what, [](Translation&) {}};
}

const ForeignFlag* find_foreign_flag(std::string_view name) {
  for (const FlagFamily& family : foreign_families()) {
    for (const ForeignFlag& flag : family.flags) {
      if (is_among_flags(name, flag.names)) return &flag;
    }
  }
  return nullptr;
}

std::optional<std::string_view> alternative_to(std::string_view name) {
  for (const auto& [names, alternative] : unsupported_flags) {
    if (is_among_flags(name, names)) return alternative;
  }
  return std::nullopt;
}

}  // namespace xrun
