#pragma once

#include "common/os/environment.hpp"

namespace xrun {

// xrun may itself run under torchrun, horovodrun, mpirun or xrun. This removes what they told the
// frameworks about their job, and leaves what the user must have set.
void forget_outer_launcher(Environment& environment);

}  // namespace xrun
