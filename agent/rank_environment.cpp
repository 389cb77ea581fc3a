#include "agent/rank_environment.hpp"

#include "agent/binding/gpu_binding.hpp"
#include "agent/frontends/frameworks/outer_launcher.hpp"
#include "agent/frontends/mpi/inherited_variables.hpp"
#include "agent/process/rank_streams.hpp"
#include "scheduler_adapters/schedulers.hpp"
#include "scheduler_adapters/start/handed_variables.hpp"

namespace xrun {

using std::to_string;

Environment with_forwarded(Environment agent, const Environment& forwarded) {
  // With user@host the ranks run under another account, whose home is its own.
  const bool other_user = agent.contains("USER") && forwarded.contains("USER") &&
                          lookup(agent, "USER") != lookup(forwarded, "USER");
  const std::set<std::string> handed_on = take_handed_names(agent);
  for (const auto& [name, value] : forwarded) {
    if (handed_on.contains(name)) continue;
    if (other_user && (name == "USER" || name == "LOGNAME" || name == "HOME")) continue;
    agent[name] = value;
  }
  return agent;
}

RankEnvironment::RankEnvironment(const Environment& agent, const Launch& launch, const RankMap& map,
                                 const Assignment& node, const std::string& job_id,
                                 const std::string& agent_socket)
    : launch_(launch),
      map_(map),
      node_(node),
      scheduler_(*find_scheduler(launch.scheduler)),
      shared_(with_forwarded(agent, launch.forwarded)) {
  if (launch.frameworks.enabled) forget_outer_launcher(shared_);
  forget_other_mpi_launchers(shared_, map.nodes());
  suit_variables_to_terminal(launch.streams, shared_);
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
  if (&scheduler_ == Scheduler::none) return;
  std::vector<std::string> hosts;
  hosts.reserve(launch.nodes.size());
  for (const NodeAddress& each : launch.nodes) hosts.push_back(each.host);
  scheduler_.describe_node(map, node.node, hosts, shared_);
}

Environment RankEnvironment::of(int rank, int slot) const {
  Environment environment = shared_;
  const int local_rank = map_.local_rank(rank);
  environment["XRUN_RANK"] = to_string(rank);
  environment["XRUN_LOCAL_RANK"] = to_string(local_rank);
  scheduler_.describe_rank(rank, local_rank, environment);
  bind_gpus(launch_, node_.gpus, slot, environment);
  return environment;
}

}  // namespace xrun
