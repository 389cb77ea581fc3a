#include "common/text/duration.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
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

  double amount = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), amount, std::chars_format::fixed);
  if (error != std::errc() || !(amount >= 0)) return std::nullopt;
  const std::string_view suffix = trim(text.substr(end - text.data()));
  for (const auto& [name, unit] : units) {
    // Rounds up, because zero would turn a deadline off.
    const double milliseconds = std::ceil(amount * static_cast<double>(unit.count()));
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
