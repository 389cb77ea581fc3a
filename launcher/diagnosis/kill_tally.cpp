#include "launcher/diagnosis/kill_tally.hpp"

#include <fmt/core.h>

#include "common/text/text.hpp"

namespace xrun {

void KillTally::add(const Killed& killed) {
  ranks_.insert(killed.ranks.begin(), killed.ranks.end());
  if (!killed.leftovers.empty()) nodes_with_leftovers_.insert(killed.node);
  commands_.insert(killed.leftovers.begin(), killed.leftovers.end());
  leftovers_ += killed.leftovers.size();
}

std::vector<std::string> KillTally::describe(const Plan& plan, int signal) const {
  std::vector<std::string> lines;
  if (!ranks_.empty()) {
    lines.push_back(fmt::format("killed {}, still running {} after {} (--grace)",
                                plan.name_ranks({ranks_.begin(), ranks_.end()}),
                                format_duration(plan.launch.grace), signal_name(signal)));
  }
  if (leftovers_ > 0) {
    lines.push_back(
        fmt::format("killed {} left behind on {}: {}",
                    leftovers_ == 1 ? "a process that a rank"
                                    : fmt::format("{} processes that ranks", leftovers_),
                    plan.name_nodes({nodes_with_leftovers_.begin(), nodes_with_leftovers_.end()}),
                    list_some({commands_.begin(), commands_.end()})));
  }
  return lines;
}

}  // namespace xrun
