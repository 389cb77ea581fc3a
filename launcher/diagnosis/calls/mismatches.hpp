#pragma once

#include "launcher/diagnosis/calls/wait_graph.hpp"

namespace xrun {

struct MismatchExplanation {
  GroupId group;
  uint64_t sequence = 0;
  std::vector<int> culprits;
  std::string text;
  bool all_have_arrived = false;
  // Ranks hang over it. Libraries get over some mismatches, and some programs rely on that.
  bool is_fatal = false;
};

// The first of the group's recent calls on which its members disagree.
std::optional<MismatchExplanation> explain_mismatch(const WaitGraph& graph, const GroupId& group);
// One for each group that has one, but for those that check themselves.
std::vector<MismatchExplanation> find_mismatches(const WaitGraph& graph);

}  // namespace xrun
