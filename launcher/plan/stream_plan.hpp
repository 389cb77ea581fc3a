#pragma once

#include "launcher/plan/plan.hpp"

namespace xrun {

// Looks at this process's stdout and stderr.
StreamSetup plan_streams(const Options& options, const Plan& plan);

// For the size that this process's terminal has now.
WindowSize window_for_ranks(const StreamSetup& streams);

}  // namespace xrun
