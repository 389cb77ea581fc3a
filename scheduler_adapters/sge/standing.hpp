// An SGE job's time limit, and how often it has run.
#pragma once

#include "common/os/environment.hpp"
#include "common/text/duration.hpp"
#include "scheduler_adapters/interface/job_standing.hpp"

namespace xrun {

// Blocks for a few seconds at most.
JobStanding ask_sge_for_standing(const Environment& environment);

// The least h_rt or s_rt in what `qstat -j` and `qconf -sq` have printed. At s_rt, SGE only warns
// the job's script, but it kills the tasks on the other hosts.
std::optional<Duration> read_sge_run_time(std::string_view job, std::string_view queues);

// Blocks. SGE says only whether a job has run before, so the count is kept in the job's context.
// False if that fails.
bool count_sge_requeue(const JobStanding& standing, const Environment& environment);

}  // namespace xrun
