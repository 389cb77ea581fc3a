// Finding a job from a login node.
#pragma once

#include "scheduler_adapters/interface/listed_job.hpp"

namespace xrun {

// "123", or "123.4" for an array's task.
std::optional<JobAndTask> split_sge_job_name(std::string_view name);

std::optional<ListedJob> look_up_sge_job(std::string_view name, const Environment& environment);

// From what `qstat -xml` says of the user's jobs.
std::optional<ListedJob> find_in_qstat(std::string_view xml, const JobAndTask& wanted);

}  // namespace xrun
