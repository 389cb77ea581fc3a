// Who holds up a job, as opposed to those who wait because they are held up.
#pragma once

#include "launcher/diagnosis/calls/wait_graph.hpp"
#include "rendezvous/protocol/wait_report.hpp"

namespace xrun {

struct StallExplanation {
  std::vector<int> culprits;
  WaitReport wait;  // without its time or limit
  bool in_init = false;
  bool culprits_are_busy = false;  // with other calls, so that they are late but not stuck
};

// Follows the waits that `is_wanted` picks to their end. Nothing if that shows nobody.
std::optional<StallExplanation> explain_stall(const WaitGraph& graph,
                                              const std::function<bool(const Wait&)>& is_wanted);

// Leaves out those that only wait for another rank, unless that would leave none.
std::vector<int> without_victims(std::vector<int> late, const WaitGraph& graph);

}  // namespace xrun
