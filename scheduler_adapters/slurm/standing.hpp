// A Slurm job's time limit, and requeueing it.
#pragma once

#include "common/os/environment.hpp"
#include "scheduler_adapters/interface/job_standing.hpp"

namespace xrun {

// From SLURM_JOB_END_TIME, which Slurm sets from 23.02 on and never updates.
std::optional<WallTime> slurm_limit_at_start(const Environment& environment);

// Blocks for a few seconds at most.
JobStanding ask_slurm_for_standing(const Environment& environment);

// The same from what squeue has printed.
JobStanding read_slurm_standing(std::string_view squeue_output, const Environment& environment);

// Blocks. Throws if the job is not requeued.
void requeue_slurm_job(const JobStanding& standing, const Environment& environment);

}  // namespace xrun
