#pragma once

#include <memory>

#include "scheduler_adapters/route.hpp"
#include "scheduler_adapters/slurm/srun.hpp"
#include "scheduler_adapters/ssh/ssh_starter.hpp"

namespace xrun {

// Starts every agent of a job by its route, and follows the carriers until they have ended.
class AgentProcesses {
 public:
  struct Handlers {
    // With no node, the ticket is for all the agents of one srun.
    std::function<std::string(std::optional<int> node, Route)> write_ticket;
    // The launcher's end of a local agent's stdin.
    std::function<void(Fd)> on_local_agent;
    // At least one of these nodes' agents has ended, or never began.
    std::function<void(const std::vector<int>& nodes, const std::string& how)> on_agent_gone;
    ssh::LateNames::Say say;
  };

  AgentProcesses(const EventLoop& loop, const Environment& environment, std::string agent_path);

  void start(const std::vector<Host>& hosts, const std::vector<Route>& routes, StartMethod method,
             const ssh::Overrides& ssh_overrides, Duration start_timeout, Handlers handlers);

  void agent_checked_in(int node);

  std::optional<int> node_named_by_slurm(const std::string& name) const;
  // What Slurm says that the job holds there.
  std::optional<int> gpus_held(int node) const;
  const AgentProcess& process_of(int node) const { return *entries_[entry_of_node_[node]].process; }

  // The node's agent has said, through its carrier, that it cannot reach its parent.
  bool is_cut_from_parent(int node) const;

  // Calls back once all have ended. Those left after `patience` are cancelled, and soon killed.
  void wind_up(Duration patience, Callback on_done);

 private:
  struct Entry {
    std::unique_ptr<AgentProcess> process;
    std::vector<int> nodes;
    Fd qrsh_input;
  };

  AgentProcess::OnEnd add_entry(std::vector<int> nodes);
  void start_local(int node);
  void start_qrsh(int node, const Host& host);
  void start_ssh(int node, const Host& host, StartMethod method, const ssh::Overrides& overrides);
  void start_slurm_steps(const std::vector<Host>& hosts, const std::vector<int>& nodes);
  void start_signal_step();
  void finish();

  EventLoop loop_;
  const Environment& environment_;
  std::string agent_path_;
  Handlers handlers_;
  Duration start_timeout_{};
  std::optional<SshStarter> ssh_;
  std::vector<Entry> entries_;
  std::vector<size_t> entry_of_node_;
  std::map<std::string, int> node_by_slurm_name_;
  std::map<int, int> gpus_held_;
  size_t running_ = 0;
  Timer patience_;
  Timer signal_step_timer_;
  SpawnedAgentProcess* signal_step_ = nullptr;
  Callback on_done_;
};

}  // namespace xrun
