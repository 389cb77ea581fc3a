#pragma once

#include <optional>
#include <string_view>
#include <utility>

namespace xrun {

// "4-7" or "4", as its first and last number. Both must be within the bounds, and in order.
std::optional<std::pair<int, int>> parse_range(std::string_view text, int lowest, int highest,
                                               std::string_view dashes = "-");

}  // namespace xrun
