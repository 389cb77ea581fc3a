#pragma once

#include <string_view>

namespace xrun {

// Takes as long wherever the difference is.
bool is_same_secret(std::string_view a, std::string_view b);

}  // namespace xrun
