#include "launcher/diagnosis/rank_details.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text/text.hpp"

namespace xrun {
namespace {

std::string_view state_name(char state) {
  switch (state) {
    case 'R': return "running";
    case 'S': return "sleeping";
    case 'D': return "waiting for a disk or a driver";
    case 'T': return "stopped";
    case 't': return "stopped by a debugger";
    case 'Z': return "ending";
    default: return "in an unknown state";
  }
}

}  // namespace

std::string describe_process(const RankStatus& rank) {
  if (rank.phase == RankPhase::starting) return "not started yet";
  const auto age = format_duration(std::chrono::round<std::chrono::seconds>(rank.silent_for));
  return fmt::format("pid {}, {}, {}", rank.pid,
                     rank.end ? rank.end->describe() : std::string(state_name(rank.state)),
                     rank.last_line.empty()
                         ? "no output"
                         : fmt::format("last output {} ago: {}", age, quote(rank.last_line)));
}

std::vector<std::string> detail_lines(const Plan& plan, const RankStatuses& statuses,
                                      const std::vector<int>& ranks) {
  std::vector<std::string> lines;
  for (const int number : std::span(ranks).first(std::min(ranks.size(), most_ranks_in_detail))) {
    const auto found = statuses.ranks.find(number);
    if (found == statuses.ranks.end()) continue;
    const RankStatus& rank = found->second;
    lines.push_back(fmt::format("  {}: {}", plan.name_ranks({number}), describe_process(rank)));
    for (const std::string& frame : rank.stack) lines.push_back("    " + frame);
    if (!rank.why_no_stack.empty()) lines.push_back("    no stack: " + rank.why_no_stack);
  }
  return lines;
}

void take_details(const Plan& plan, StatusCollector& collector, std::vector<int> ranks,
                  bool with_stacks, const std::function<void(std::vector<std::string>)>& then) {
  if (ranks.empty()) return then({});
  ranks.resize(std::min(ranks.size(), most_ranks_in_detail));
  // The page shows all stacks, and there may be no later chance.
  const bool of_all = with_stacks && plan.launch.records_activity;
  collector.take({.wants_stacks = with_stacks, .ranks = of_all ? std::vector<int>() : ranks},
                 [&plan, ranks, then](const RankStatuses& statuses) {
                   then(detail_lines(plan, statuses, ranks));
                 });
}

void warn_of(const Plan& plan, StatusCollector& collector, const RootEffects& effects,
             const std::string& warning, const std::vector<int>& ranks, bool with_stacks) {
  effects.say({warning, Cause::still_waiting});
  take_details(plan, collector, ranks, with_stacks,
               [&effects](const std::vector<std::string>& lines) {
                 for (const std::string& line : lines) effects.say({line, Cause::still_waiting});
               });
}

}  // namespace xrun
