#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace xrun {

// Names and values are bytes, in no particular encoding.
using Environment = std::map<std::string, std::string, std::less<>>;

Environment current_environment();

std::optional<std::string> lookup(const Environment& environment, std::string_view name);

// Nothing if it is unset, or is not a number from 0 up.
std::optional<int> number_in(const Environment& environment, std::string_view name);

// A pattern's final '*' matches the rest of a name.
bool is_among(std::string_view name, std::span<const std::string_view> patterns);

}  // namespace xrun
