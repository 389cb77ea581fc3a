#pragma once

#include "common/os/environment.hpp"

namespace xrun {

// Without the variables that schedulers and sessions set for one host or one task. A rank gets
// those from its own node.
Environment without_host_variables(const Environment& environment);

}  // namespace xrun
