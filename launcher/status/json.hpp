// The formats are in docs/json.md.
#pragma once

#include "launcher/status/rank_figures.hpp"
#include "launcher/status/snapshot.hpp"

namespace xrun {

std::string jobs_as_json(const std::vector<JobSummary>& jobs);
// `plan` is needed only if the snapshot has ranks. `live` is by rank, for --follow.
std::string snapshot_as_json(const Snapshot& snapshot, const Plan* plan,
                             const std::vector<RankFigures>& live = {});
std::string ending_as_json(const JobSummary& job, const Outcome& outcome);
std::string report_as_json(const Timeline& timeline, const Options& options);

}  // namespace xrun
