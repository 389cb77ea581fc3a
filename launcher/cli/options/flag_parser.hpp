#pragma once

#include "launcher/cli/options/own_options.hpp"

namespace xrun {

// Acts on one use of an option, which has a value unless it is a switch. `who` names it in errors.
void parse_flag(const OwnOption& option, std::string_view who,
                const std::optional<std::string>& value);

}  // namespace xrun
