#pragma once

#include "common/os/environment.hpp"
#include "launcher/cli/options/own_options.hpp"

namespace xrun {

// Fills in what the flags left open, from files and variables, and answers --show-config.
void apply_defaults(Choices& choices, const std::vector<OwnOption>& table,
                    const Environment& environment);

}  // namespace xrun
