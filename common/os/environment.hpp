#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace xrun {

// Names and values are bytes, in no particular encoding.
using Environment = std::map<std::string, std::string, std::less<>>;

Environment current_environment();

std::optional<std::string> lookup(const Environment& environment, std::string_view name);

}  // namespace xrun
