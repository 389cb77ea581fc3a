#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace xrun {

using Duration = std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// Rounded up, and 0 once it has come.
Duration time_until(Clock::time_point moment);

// "90", "1.5", "250ms", "90s", "5m", "1h" or "2d", up to a year.
std::optional<Duration> parse_duration(std::string_view text);

// "250 ms", "90 s" or "30 min".
std::string format_duration(Duration duration);

}  // namespace xrun
