// Starting one agent on each node with all that the job holds there.
#pragma once

#include <map>

#include "scheduler_adapters/hosts/host.hpp"
#include "scheduler_adapters/start/spawned_agent_process.hpp"

namespace xrun {

// srun, with the options that all of xrun's steps have.
std::vector<std::string> one_task_per_node(size_t nodes);

using GpuCounts = std::map<std::string, int>;  // by Slurm's node name

// From the output of `scontrol -d show job JOB_ID`. One task of an array has the array's own id,
// and for that one Slurm lists all the others too.
GpuCounts parse_job_gpus(std::string_view scontrol_output, std::string_view job_id);

struct SlurmFacts {
  std::optional<GpuCounts> gpus;  // nothing if Slurm does not say
  // From Slurm 23.11: a step that has all the job holds on its nodes, whatever else runs there.
  bool has_external_launcher = false;
};

// From lines such as "srun: error: node[2-3]: tasks 1-2: Exited with exit code 2".
std::vector<std::string> hosts_of_failed_tasks(std::string_view last_words);

// Blocks for a moment.
SlurmFacts ask_slurm(const Environment& environment);

struct SlurmStep {
  StartCommand command;
  std::vector<int> nodes;
  std::vector<std::string> slurm_names;  // of those nodes
};

// One step, as a rule. Each component of a heterogeneous job needs its own, because srun feeds
// stdin only to the first; and so, inside a step of an older Slurm, does each node with GPUs.
// So does each node inside a step of a newer one, if the job `survives_lost_hosts`. `nodes` are
// positions in `hosts`.
std::vector<SlurmStep> plan_slurm_steps(const std::vector<Host>& hosts,
                                        const std::vector<int>& nodes, const SlurmFacts& slurm,
                                        const std::string& agent_path,
                                        const Environment& environment,
                                        bool survives_lost_hosts = false);

// Adds --srun-args. What they make the step set or unset then holds for the ranks.
void add_srun_arguments(const std::vector<std::string>& arguments, StartCommand& command);

// `sbatch --signal` and `scancel --signal` reach only steps, and a batch job whose one agent xrun
// starts itself has none. This step only listens, and ends with its stdin. Nothing outside such
// a job.
std::optional<StartCommand> plan_signal_step(const Environment& environment,
                                             std::function<void(int signal)> on_signal);

}  // namespace xrun
