#pragma once

#include "launcher/plan/options.hpp"

namespace xrun {

// Does what `xrun --status` is asked to, and gives the exit status.
int show_status(const Options& options, const Environment& environment);

}  // namespace xrun
