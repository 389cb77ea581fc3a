#pragma once

#include "launcher/diagnosis/calls/wait_graph.hpp"

namespace xrun {

struct Deadlock {
  std::vector<int> ranks;  // each waits for the next, and the last for the first
  std::string text;
};

struct WaitLink {
  int rank;
  const Wait* wait;
};

// Each link waits for the rank of the next.
Deadlock describe_cycle(const WaitGraph& graph, std::vector<WaitLink> cycle);

// Only one that is certain: no message on its way, other thread or timeout can resolve it.
std::optional<Deadlock> find_deadlock(const WaitGraph& graph);

}  // namespace xrun
