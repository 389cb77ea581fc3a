// What has happened in a job. Times count from its start.
#pragma once

#include "launcher/diagnosis/calls/stragglers.hpp"
#include "rendezvous/status/status_messages.hpp"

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
  AttemptRecord(const Plan& plan, Duration now);

  RankRecord& rank(int wanted);

  void note(const Milestone& milestone, Duration now);

  int count(std::optional<Duration> RankRecord::*event) const;

  int number;
  Duration launched;
  Duration ended{};
  Outcome outcome;
  std::optional<Straggler> straggler;
  std::vector<std::string> hosts;
  std::vector<RankRecord> ranks;
  std::vector<std::vector<std::string>> programs;
  std::vector<AttemptRecord> spawns;  // in order; they have no outcome of their own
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
