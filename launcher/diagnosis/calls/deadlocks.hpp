#pragma once

#include "launcher/diagnosis/calls/wait_graph.hpp"

namespace xrun {

struct Deadlock {
  std::vector<int> ranks;  // each waits for the next, and the last for the first
  std::string text;
};

// Only one that is certain: no message on its way, other thread or timeout can resolve it.
std::optional<Deadlock> find_deadlock(const WaitGraph& graph);

}  // namespace xrun
