// Deadlocks in libxrun, where a rank may be in several waits, and the end of any could set it
// going.
#pragma once

#include "launcher/diagnosis/calls/deadlocks.hpp"

namespace xrun {

// A cycle among ranks that are at a standstill, and whose every wait needs a call from one of them.
std::optional<Deadlock> find_standstill(const WaitGraph& graph);

}  // namespace xrun
