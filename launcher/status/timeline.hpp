// What has happened in a job. Times count from its start.
#pragma once

#include "launcher/plan/plan.hpp"
#include "rendezvous/protocol/status_messages.hpp"

namespace xrun {

struct Outcome {
  int status = 0;
  std::string reason;
  std::optional<int> culprit;
};

struct RankRecord {
  int node = 0;
  int pid = 0;
  std::optional<Duration> started;
  std::optional<Duration> joined;
  std::optional<Duration> ended;
  std::optional<ProcessEnd> end;
};

struct AttemptRecord {
  AttemptRecord(const Plan& plan, Duration now) : number(plan.launch.attempt), launched(now) {
    for (const Host& host : plan.nodes) hosts.push_back(host.name);
    for (int rank = 0; rank < plan.ranks.size(); ++rank)
      ranks.push_back({.node = plan.ranks.node_of(rank)});
  }

  RankRecord& rank(int wanted) {
    if (wanted < 0 || wanted >= std::ssize(ranks)) throw ProtocolError("a message names no rank");
    return ranks[wanted];
  }

  void note(const Milestone& milestone, Duration now) {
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

  int count(std::optional<Duration> RankRecord::*event) const {
    int total = 0;
    for (const RankRecord& record : ranks) total += (record.*event).has_value() ? 1 : 0;
    return total;
  }

  int number;
  Duration launched;
  Duration ended{};
  Outcome outcome;
  std::vector<std::string> hosts;
  std::vector<RankRecord> ranks;
};

struct Timeline {
  Duration now() const { return std::chrono::duration_cast<Duration>(Clock::now() - origin); }

  Clock::time_point origin = Clock::now();
  std::chrono::system_clock::time_point date = std::chrono::system_clock::now();
  std::string job_id;  // empty if the job was refused before it had one
  std::string scheduler_job;
  std::vector<AttemptRecord> attempts;
  Outcome outcome;
};

}  // namespace xrun
