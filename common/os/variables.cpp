#include "common/os/variables.hpp"

#include <algorithm>
#include <climits>

#include "common/text/text.hpp"

namespace xrun {

std::optional<int> number_in(const Environment& environment, std::string_view name) {
  return parse_int(lookup(environment, name).value_or(""), 0, INT_MAX);
}

bool is_among(std::string_view name, std::span<const std::string_view> patterns) {
  return std::any_of(patterns.begin(), patterns.end(), [&](std::string_view pattern) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1))
                                  : name == pattern;
  });
}

}  // namespace xrun
