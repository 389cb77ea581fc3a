#pragma once

#include "launcher/plan/plan.hpp"
#include "rendezvous/status/call_summary.hpp"

namespace xrun {

// Ranks that the others wait for, call after call.
struct Straggler {
  std::vector<int> ranks;
  int slowest = 0;
  std::string host;
  std::string gpus;       // its XRUN_GPUS
  double lost_share = 0;  // of the others' time
  std::string text;

  bool is_worth_a_line() const { return lost_share > 0.25; }
};

std::optional<Straggler> find_straggler(const Plan& plan, const CallSummary& calls);

}  // namespace xrun
