#include "common/text/duration.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/text/text.hpp"

namespace xrun {

Duration time_until(Clock::time_point moment) {
  return std::max(0ms, std::chrono::ceil<Duration>(moment - Clock::now()));
}

std::optional<Duration> parse_duration(std::string_view text) {
  constexpr std::pair<std::string_view, Duration> units[] = {
      {"", 1s}, {"ms", 1ms}, {"s", 1s}, {"m", 1min}, {"min", 1min}, {"h", 1h}, {"d", 24h}};
  constexpr Duration longest = 365 * 24h;

  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  const auto points = std::ranges::count(number, '.');
  if (points > 1 || points == std::ssize(number)) return std::nullopt;
  // Not by from_chars, for which every program would load libm as it starts.
  double digits = 0;
  double divisor = 1;
  for (size_t i = 0, point = number.find('.'); i < number.size(); ++i) {
    if (i != point) digits = 10 * digits + (number[i] - '0');
    if (i > point) divisor *= 10;
  }
  const std::string_view suffix = trim(text.substr(number.size()));
  for (const auto& [name, unit] : units) {
    // Rounds up, because zero would turn a deadline off.
    const double milliseconds = std::ceil(digits * static_cast<double>(unit.count()) / divisor);
    if (name == suffix && milliseconds <= static_cast<double>(longest.count())) {
      return Duration(static_cast<Duration::rep>(milliseconds));
    }
  }
  return std::nullopt;
}

std::string format_duration(Duration duration) {
  if (duration < 1s) return fmt::format("{} ms", duration.count());
  if (duration >= 2min && duration % 1min == 0s) return fmt::format("{} min", duration / 1min);
  return fmt::format("{:g} s", std::chrono::duration<double>(duration).count());
}

}  // namespace xrun
