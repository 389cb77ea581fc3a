#pragma once

#include <optional>
#include <vector>

#include "agent/binding/topology.hpp"

namespace xrun {

// Holds the OMP_NUM_THREADS that xrun chose, so that an inner xrun can tell it from the user's.
inline constexpr const char* thread_share_variable = "XRUN_THREAD_SHARE";

// How many threads each of a node's ranks can keep busy; nothing for one that has its CPUs to
// itself. A rank with an empty list may use all that are allowed. `usable` is the number of CPUs'
// worth of time that the ranks have together, which a quota can make less than those allowed.
std::vector<std::optional<int>> share_threads(const std::vector<CpuList>& bound,
                                              const CpuList& allowed, int usable);

}  // namespace xrun
