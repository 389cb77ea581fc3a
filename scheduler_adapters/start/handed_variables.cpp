#include "scheduler_adapters/start/handed_variables.hpp"

#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr const char* handed_names_variable = "XRUN_HANDED_ON";
constexpr char handed_names_separator = '=';  // no name has one

}  // namespace

void mark_as_handed_on(Environment& of_command) {
  std::vector<std::string> names;
  for (const auto& [name, value] : of_command) names.push_back(name);
  of_command[handed_names_variable] = join(names, {&handed_names_separator, 1});
}

std::set<std::string> take_handed_names(Environment& of_agent) {
  const auto list = of_agent.extract(handed_names_variable);
  if (!list) return {};
  const std::vector<std::string_view> names = split(list.mapped(), handed_names_separator);
  return {names.begin(), names.end()};
}

}  // namespace xrun
