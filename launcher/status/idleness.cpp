#include "launcher/status/idleness.hpp"

namespace xrun {

void Idleness::reset() {
  before_.clear();
  idle_intervals_ = 0;
}

bool Idleness::has_lasted(const RankStatuses& statuses, Duration interval) {
  // A library that polls every millisecond takes a few percent of a core.
  const Duration next_to_nothing = interval / 20;
  std::map<int, Sample> now;
  bool idle = statuses.silent_nodes.empty();
  for (const auto& [number, rank] : statuses.ranks) {
    if (rank.end) continue;
    now[number] = {rank.pid, rank.cpu_time};
    const auto earlier = before_.find(number);
    // The time falls when a busy child ends.
    idle = idle && !is_in_known_wait(rank) && earlier != before_.end() &&
           earlier->second.pid == rank.pid &&
           std::chrono::abs(rank.cpu_time - earlier->second.cpu_time) <= next_to_nothing;
  }
  idle_intervals_ = idle && !now.empty() ? idle_intervals_ + 1 : 0;
  before_ = std::move(now);
  return idle_intervals_ >= intervals_needed;
}

}  // namespace xrun
