// A job at one moment, and the pure functions that put it into words.
#pragma once

#include "launcher/diagnosis/calls/stalls.hpp"
#include "launcher/diagnosis/rank_details.hpp"
#include "launcher/status/messages.hpp"
#include "launcher/status/timeline.hpp"

namespace xrun {

struct SpawnSnapshot {
  Plan plan;
  RankStatuses statuses;
};

struct Snapshot {
  JobSummary job;
  // Has every rank. Those on silent nodes hold only what the launcher has heard earlier.
  RankStatuses statuses;
  std::map<int, SpawnSnapshot> spawns;  // those that still have ranks
};

// Adds the ranks that no agent spoke for. A node whose ranks have all ended is not silent.
RankStatuses completed(RankStatuses statuses, const AttemptRecord& attempt);

// Its programs, joined by ':'.
std::vector<std::string> command_line_of(const Launch& launch);

// "in init", "exited 3" and so on.
std::string phase_name(const RankStatus& rank);
// "#3 allreduce(4 x f32, sum)", or nothing before its first call.
std::string call_name(const RankStatus& rank);
// "1:02:03"
std::string clock_time(Duration age);
// In a wait that has a warning of its own.
bool is_in_known_wait(const RankStatus& rank);
// Only libxrun's ranks know whom they wait for. This works it out for the others.
RankStatuses with_awaited(RankStatuses statuses, const Plan& plan);
// The ranks that the others wait for, in init or in a collective.
std::optional<StallExplanation> who_holds_up(const Plan& plan, const RankStatuses& statuses);

// These return lines that are fit for a terminal.
std::vector<std::string> aligned(const std::vector<std::vector<std::string>>& rows);
std::vector<std::string> job_table(const std::vector<JobSummary>& jobs);
std::vector<std::string> job_heading(const JobSummary& job);
// A row for each rank of a small job, and for each kind of rank in a large one; then who holds up
// whom.
std::vector<std::string> rank_table(const Plan& plan, const RankStatuses& statuses);
// Equal stacks once, the rarest first. Beyond `most_stacks`, those in the middle are left out.
std::vector<std::string> stack_groups(const Plan& plan, const RankStatuses& statuses,
                                      size_t most_stacks = SIZE_MAX);
// Those two for the first world, and then for each spawned one.
std::vector<std::vector<std::string>> rank_paragraphs(const Plan& plan, const Snapshot& snapshot,
                                                      size_t most_stacks = SIZE_MAX);

}  // namespace xrun
