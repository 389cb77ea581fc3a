// Ranks that have left while others still need them.
#pragma once

#include "launcher/diagnosis/calls/wait_graph.hpp"

namespace xrun {

struct Departure {
  RankSet departed;
  RankSet waiting;
  std::string call;
  // Most of the group is through, so it is those who wait that have made a call too many.
  bool is_waiters_fault = false;
  std::string library;

  int culprit() const { return (is_waiters_fault ? waiting : departed).front(); }
};

// A wait that can never end. `ended` are the ranks whose processes have.
std::optional<Departure> find_departure(const WaitGraph& graph, const RankSet& ended);

// If the rank failed only because another had left: the one at the start of that chain.
// `crashed` are the ranks that have ended with a failure.
std::optional<Departure> trace_failure(const WaitGraph& graph, int rank, const RankSet& crashed);

// The text of its exception, if it is ending on one of its own.
std::optional<std::string> exception_of(const CallSummary& calls, int rank);

}  // namespace xrun
