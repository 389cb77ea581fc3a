// What the ranks' statuses mean, as pure functions.
#pragma once

#include "launcher/diagnosis/status_collector.hpp"
#include "launcher/plan/plan.hpp"
#include "rendezvous/protocol/wait_report.hpp"

namespace xrun {

struct StallExplanation {
  std::vector<int> culprits;
  WaitReport wait;  // without its time or limit
  bool in_init = false;
};

// Who holds up a communicator, as opposed to those who wait because they are held up. Nothing if
// the statuses do not show.
std::optional<StallExplanation> explain_stall(const Plan& plan, const RankStatuses& statuses,
                                              int generation);
// Leaves out those that only wait for another rank, unless that would leave none.
std::vector<int> without_victims(std::vector<int> late, const RankStatuses& statuses,
                                 int generation);
// The communicator in which most ranks wait.
std::optional<int> busiest_generation(const RankStatuses& statuses);

struct MismatchExplanation {
  std::vector<int> culprits;
  std::string text;
  bool all_have_arrived = false;
};
std::optional<MismatchExplanation> explain_mismatch(const Plan& plan, const RankStatuses& statuses,
                                                    int generation);

// "pid 123, sleeping, last output 8 s ago: 'loading'"
std::string describe_process(const RankStatus& rank);
// Indented lines on the first few of `ranks`: each one's process, and its stack if one was asked
// for.
std::vector<std::string> detail_lines(const Plan& plan, const RankStatuses& statuses,
                                      const std::vector<int>& ranks);
inline constexpr size_t most_ranks_in_detail = 3;

}  // namespace xrun
