#include "scheduler_adapters/slurm/variables.hpp"

#include <fmt/core.h>

#include "common/os/environment.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/folded_hosts.hpp"

namespace xrun {
namespace {

using std::to_string;

// Prefixes, which take in the forms for heterogeneous jobs.
constexpr std::string_view slurm_resource_requests[] = {"SLURM_CLUSTER_CONSTRAINT*",
                                                        "SLURM_CONSTRAINT*",
                                                        "SLURM_CORE_SPEC*",
                                                        "SLURM_CPUS_PER_GPU*",
                                                        "SLURM_GPUS",
                                                        "SLURM_GPUS_HET_*",
                                                        "SLURM_GPUS_PACK_*",
                                                        "SLURM_GPUS_PER_NODE*",
                                                        "SLURM_GPUS_PER_SOCKET*",
                                                        "SLURM_GRES*",
                                                        "SLURM_MEM_PER_*",
                                                        "SLURM_NCORES_PER_SOCKET*",
                                                        "SLURM_NSOCKETS_PER_NODE*",
                                                        "SLURM_OVERCOMMIT*",
                                                        "SLURM_STEP_GRES",
                                                        "SLURM_THREAD_SPEC*",
                                                        "SLURM_THREADS_PER_CORE*"};

// "4(x2),1"
std::string slurm_tasks_per_node(const RankMap& map) {
  std::vector<std::string> runs;
  for (int node = 0, length = 0; node < map.nodes(); node += length) {
    const int tasks = map.local_size(node);
    for (length = 1; node + length < map.nodes() && map.local_size(node + length) == tasks;) {
      ++length;
    }
    runs.push_back(length == 1 ? to_string(tasks) : fmt::format("{}(x{})", tasks, length));
  }
  return join(runs, ",");
}

}  // namespace

bool is_slurm_resource_request(std::string_view name) {
  return name.starts_with("SLURM_") && is_among(name, slurm_resource_requests);
}

bool is_hidden_job_setting(std::string_view name, const Environment& environment) {
  // In a heterogeneous job these differ from one component to the next.
  const bool is_per_task = name == "SLURM_CPUS_PER_TASK" || name == "SLURM_GPUS_PER_TASK";
  return is_slurm_resource_request(name) ||
         (is_per_task && !environment.contains("SLURM_HET_SIZE"));
}

void describe_ranks_as_step(const RankMap& map, int node, const std::vector<std::string>& hosts,
                            Environment& environment) {
  const auto set = [&](std::initializer_list<const char*> names, const std::string& value) {
    for (const char* name : names) environment[name] = value;
  };
  std::vector<std::string> ranks;
  for (const int rank : map.ranks_on(node)) ranks.push_back(to_string(rank));
  const std::string tasks = slurm_tasks_per_node(map);

  set({"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"}, to_string(map.size()));
  set({"SLURM_NNODES", "SLURM_STEP_NUM_NODES"}, to_string(map.nodes()));
  set({"SLURM_TASKS_PER_NODE", "SLURM_STEP_TASKS_PER_NODE"}, tasks);
  set({"SLURM_NODEID"}, to_string(node));
  set({"SLURM_GTIDS"}, join(ranks, ","));
  if (const std::string list = hosts_as_one_word(hosts); list.size() <= longest_host_list) {
    set({"SLURM_STEP_NODELIST"}, list);
  }
  if (tasks.find(',') == std::string::npos) {
    set({"SLURM_NTASKS_PER_NODE"}, to_string(ranks.size()));
  } else {
    environment.erase("SLURM_NTASKS_PER_NODE");
  }
  for (const char* name : {"SLURM_TASK_PID", "SLURM_DISTRIBUTION", "SLURM_DIST_PLANESIZE"}) {
    environment.erase(name);
  }
}

}  // namespace xrun
