#pragma once

#include <memory>
#include <set>

#include "scheduler_adapters/start/spawned_agent_process.hpp"

namespace xrun {

// Follows the processes that starters make, until all have ended.
class AgentProcesses {
 public:
  // At least one of these nodes' agents has ended, or never began.
  using OnAgentGone = std::function<void(const std::vector<int>& nodes, const std::string& how)>;
  using Replace = std::function<bool(const std::string& how)>;
  using Make = std::function<std::unique_ptr<AgentProcess>(AgentProcess::OnEnd)>;

  explicit AgentProcesses(const EventLoop& loop) : loop_(loop), deadline_(loop) {}

  // Call it before the first process is added.
  void on_agent_gone(OnAgentGone handler) { on_agent_gone_ = std::move(handler); }
  // Lets a starter end a process that has no agent, and so would not end by itself.
  void on_wind_up(Callback handler) { on_wind_up_ = std::move(handler); }

  // If the node's own process ends before the winding up, `handler` may add another. The end is not
  // told if it returns true. It is called once at most.
  void on_first_end(int node, Replace handler) { replacers_[node] = std::move(handler); }

  // These two add a process that runs the agents of `nodes`. It lives as long as this object.
  AgentProcess& add(const std::vector<int>& nodes, const Make& make);
  SpawnedAgentProcess& spawn(const std::vector<int>& nodes, StartCommand command,
                             const std::string& ticket);

  size_t size() const { return processes_.size(); }
  const AgentProcess& process_of(int node) const { return *process_of_node_.at(node); }
  // Its process has not ended, though one that serves several nodes may have lost this agent.
  bool is_running(int node) const { return running_nodes_.contains(node); }
  // The job goes on without the node. Its process is cancelled, unless that serves others too.
  void give_up_on(int node);
  // The node's agent has said on stderr that it cannot reach its parent.
  bool is_cut_from_parent(int node) const;

  // Calls back once all have ended. Those left after `timeout` are cancelled, and soon killed.
  void wind_up(Duration timeout, Callback on_done);

 private:
  bool replace(const std::vector<int>& nodes, const std::string& how);
  void finish();

  EventLoop loop_;
  OnAgentGone on_agent_gone_;
  Callback on_wind_up_;
  std::vector<std::unique_ptr<AgentProcess>> processes_;
  std::map<int, AgentProcess*> process_of_node_;
  std::set<int> running_nodes_;
  std::map<int, Replace> replacers_;
  size_t running_ = 0;
  Timer deadline_;
  Callback on_done_;
};

}  // namespace xrun
