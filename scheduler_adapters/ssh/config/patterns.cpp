#include "scheduler_adapters/ssh/config/patterns.hpp"

namespace xrun::ssh {

bool matches_pattern(std::string_view text, std::string_view pattern) {
  // Only the latest '*' ever needs to take more text, so nothing is exponential.
  constexpr size_t no_star = std::string_view::npos;
  size_t after_star = no_star;
  size_t star_took_until = 0;
  size_t next = 0;
  for (size_t at = 0; at < text.size();) {
    if (next < pattern.size() && pattern[next] == '*') {
      after_star = ++next;
      star_took_until = at;
    } else if (next < pattern.size() && (pattern[next] == '?' || pattern[next] == text[at])) {
      ++next;
      ++at;
    } else if (after_star != no_star) {
      next = after_star;
      at = ++star_took_until;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', next) == std::string_view::npos;
}

bool matches_pattern_list(std::string_view text, const std::vector<std::string>& patterns) {
  bool matched = false;
  for (const std::string_view pattern : patterns) {
    if (!pattern.starts_with('!')) {
      matched = matched || matches_pattern(text, pattern);
    } else if (matches_pattern(text, pattern.substr(1))) {
      return false;
    }
  }
  return matched;
}

}  // namespace xrun::ssh
