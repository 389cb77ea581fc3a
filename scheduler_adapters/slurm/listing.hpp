// Finding a job and getting into it, from a login node.
#pragma once

#include "scheduler_adapters/interface/listed_job.hpp"
#include "scheduler_adapters/start/spawned_agent_process.hpp"

namespace xrun {

// "123", "123_4" for an array's task, or "123+1" for a component of a heterogeneous job.
std::optional<JobAndTask> split_slurm_job_name(std::string_view name);

std::optional<ListedJob> look_up_slurm_job(std::string_view name, const Environment& environment);

// Adds the hosts of the steps in which an xrun may run. `steps` has lines of "ID|NODES|NAME".
void add_hosts_of_steps(std::string_view steps, ListedJob& job);

StartCommand step_beside_job(const ListedJob& job, const std::string& host,
                             const std::vector<std::string>& argv, const Environment& environment);

}  // namespace xrun
