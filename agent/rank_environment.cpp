#include "agent/rank_environment.hpp"

#include <fmt/core.h>

#include "agent/binding/gpu_binding.hpp"
#include "agent/frontends/frameworks/outer_launcher.hpp"
#include "agent/frontends/mpi/inherited_variables.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/folded_hosts.hpp"

namespace xrun {
namespace {

using std::to_string;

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

RankEnvironment::RankEnvironment(const Environment& agent, const Launch& launch, const RankMap& map,
                                 const Assignment& node, const std::string& job_id,
                                 const std::string& agent_socket)
    : launch_(launch), map_(map), node_(node), shared_(agent) {
  // With user@host the ranks run under another account, whose home is its own.
  const bool other_user = agent.contains("USER") && launch.forwarded.contains("USER") &&
                          lookup(agent, "USER") != lookup(launch.forwarded, "USER");
  for (const auto& [name, value] : launch.forwarded) {
    if (other_user && (name == "USER" || name == "LOGNAME" || name == "HOME")) continue;
    shared_[name] = value;
  }
  if (launch.frameworks.enabled) forget_outer_launcher(shared_);
  forget_other_mpi_launchers(shared_, map.nodes());
  for (const auto& [name, value] : launch.forced) shared_[name] = value;

  const NodeAddress& address = launch.nodes.at(node.node);
  shared_["PWD"] = launch.directory;
  shared_["XRUN_SIZE"] = to_string(map.size());
  shared_["XRUN_LOCAL_SIZE"] = to_string(map.local_size(node.node));
  shared_["XRUN_NODE_RANK"] = to_string(node.node);
  shared_["XRUN_NUM_NODES"] = to_string(map.nodes());
  shared_["XRUN_JOB_ID"] = job_id;
  shared_["XRUN_ATTEMPT"] = to_string(launch.attempt);
  shared_["XRUN_IFNAME"] = address.interface;
  shared_["XRUN_ADDR"] = address.address.text();
  shared_[std::string(agent_socket_variable)] = agent_socket;
  if (launch.verbose) shared_["XRUN_OPT_VERBOSE"] = "1";
  if (launch.under_slurm) describe_step_to_slurm_readers();
}

// Frameworks that find Slurm's variables believe them, and the agent's describe one task a node.
void RankEnvironment::describe_step_to_slurm_readers() {
  const auto set = [this](std::initializer_list<const char*> names, const std::string& value) {
    for (const char* name : names) shared_[name] = value;
  };
  std::vector<std::string> hosts;
  hosts.reserve(launch_.nodes.size());
  for (const NodeAddress& node : launch_.nodes) hosts.push_back(node.host);
  std::vector<std::string> ranks;
  for (const int rank : map_.ranks_on(node_.node)) ranks.push_back(to_string(rank));
  const std::string tasks = slurm_tasks_per_node(map_);

  set({"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"}, to_string(map_.size()));
  set({"SLURM_NNODES", "SLURM_STEP_NUM_NODES"}, to_string(map_.nodes()));
  set({"SLURM_TASKS_PER_NODE", "SLURM_STEP_TASKS_PER_NODE"}, tasks);
  set({"SLURM_NODEID"}, to_string(node_.node));
  set({"SLURM_GTIDS"}, join(ranks, ","));
  if (const std::string list = hosts_as_one_word(hosts); list.size() <= longest_host_list) {
    set({"SLURM_STEP_NODELIST"}, list);
  }
  if (tasks.find(',') == std::string::npos) {
    set({"SLURM_NTASKS_PER_NODE"}, to_string(ranks.size()));
  } else {
    shared_.erase("SLURM_NTASKS_PER_NODE");
  }
  for (const char* name : {"SLURM_TASK_PID", "SLURM_DISTRIBUTION", "SLURM_DIST_PLANESIZE"}) {
    shared_.erase(name);
  }
}

Environment RankEnvironment::of(int rank) const {
  Environment environment = shared_;
  const int local_rank = map_.local_rank(rank);
  environment["XRUN_RANK"] = to_string(rank);
  environment["XRUN_LOCAL_RANK"] = to_string(local_rank);
  if (launch_.under_slurm) {
    environment["SLURM_PROCID"] = to_string(rank);
    environment["SLURM_LOCALID"] = to_string(local_rank);
  }
  bind_gpus(launch_, node_.gpus, local_rank, environment);
  return environment;
}

}  // namespace xrun
