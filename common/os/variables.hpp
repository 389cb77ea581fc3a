// Reading environment variables, and picking them by name.
#pragma once

#include <span>

#include "common/os/environment.hpp"

namespace xrun {

// Nothing if it is unset, or is not a number from 0 up.
std::optional<int> number_in(const Environment& environment, std::string_view name);

// A pattern's final '*' matches the rest of a name.
bool is_among(std::string_view name, std::span<const std::string_view> patterns);

}  // namespace xrun
