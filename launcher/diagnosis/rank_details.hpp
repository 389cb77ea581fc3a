// The lines that follow a verdict or a warning, on the ranks that it names.
#pragma once

#include "launcher/diagnosis/status_collector.hpp"
#include "launcher/plan/plan.hpp"

namespace xrun {

// "pid 123, sleeping, last output 8 s ago: 'loading'"
std::string describe_process(const RankStatus& rank);
// Indented lines on the first few of `ranks`: each one's process, and its stack if one was asked
// for.
std::vector<std::string> detail_lines(const Plan& plan, const RankStatuses& statuses,
                                      const std::vector<int>& ranks);
inline constexpr size_t most_ranks_in_detail = 3;

// Asks only those ranks' agents, unless it is for --report-html too. With no ranks it calls back at
// once.
void take_details(const Plan& plan, StatusCollector& collector, std::vector<int> ranks,
                  bool with_stacks, const std::function<void(std::vector<std::string>)>& then);
// Says the warning at once, and the details when they come.
void warn_of(const Plan& plan, StatusCollector& collector, const RootEffects& effects,
             const std::string& warning, const std::vector<int>& ranks, bool with_stacks);

}  // namespace xrun
