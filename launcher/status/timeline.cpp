#include "launcher/status/timeline.hpp"

namespace xrun {

AttemptRecord::AttemptRecord(const Plan& plan, Duration now)
    : number(plan.launch.attempt), launched(now) {
  for (const Host& host : plan.nodes) hosts.push_back(host.name);
  for (const Program& program : plan.launch.programs) programs.push_back(program.argv);
  for (int rank = 0; rank < plan.ranks.size(); ++rank)
    ranks.push_back({.node = plan.ranks.node_of(rank)});
}

RankRecord& AttemptRecord::rank(int wanted) {
  if (wanted < 0 || wanted >= std::ssize(ranks)) throw ProtocolError("a message names no rank");
  return ranks[wanted];
}

void AttemptRecord::note(const Milestone& milestone, Duration now) {
  RankRecord& record = rank(milestone.rank);
  const Duration when = std::max(now - milestone.age, record.started.value_or(launched));
  if (milestone.pid != 0) {
    record.pid = milestone.pid;
    // A quick rank joins before its agent hears from the thread that spawned it.
    record.started = std::min(when, record.joined.value_or(when));
  } else if (!record.joined) {
    record.joined = when;
  }
}

int AttemptRecord::count(std::optional<Duration> RankRecord::*event) const {
  int total = 0;
  for (const RankRecord& record : ranks) total += (record.*event).has_value() ? 1 : 0;
  return total;
}

}  // namespace xrun
