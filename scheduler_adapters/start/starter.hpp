#pragma once

#include "scheduler_adapters/hosts/host.hpp"
#include "scheduler_adapters/start/agent_processes.hpp"

namespace xrun {

// Which starter takes an agent to its host. A joined host has an xrun of its own for that.
enum class Route { local, ssh, scheduler, joined };

class Starter;

// What starters work with. It outlives them.
struct StartContext {
  EventLoop loop;
  const Environment& environment;
  const std::vector<Host>& hosts;  // by node
  std::string agent_path;
  Duration start_timeout;
  AgentProcesses& processes;

  // With no node, the ticket serves several agents, which check in by their hosts' names.
  std::function<std::string(std::optional<int> node, Route)> write_ticket;
  // Takes the launcher's end of a local agent's stdin.
  std::function<void(Fd)> on_local_agent;
  std::function<void(const Diagnostic&)> say;

  std::vector<std::string> srun_arguments;  // the user's own
  bool survives_lost_hosts = false;         // so the other agents must outlive a host
  std::function<std::unique_ptr<Starter>(const StartContext&)> make_joined_starter;
};

// One way to start agents: as children, by ssh, or by a scheduler's command.
class Starter {
 public:
  // The process's stdin and stderr, and the agent's link.
  static constexpr int usual_open_files_per_host = 3;

  virtual ~Starter() = default;

  // Runs the agent on each of these nodes with its ticket on stdin, and adds the processes to the
  // context's. It does not wait for them.
  virtual void start(const std::vector<int>& nodes) = 0;
  // Called in place of start() if the job's only agent is local, and so is no task of the
  // scheduler's. Signals that it sends only to tasks are to be raised in this process.
  virtual void relay_signals() {}

  // For an agent whose ticket had no node.
  virtual std::optional<int> node_named(const std::string& /*name*/) const { return {}; }
  virtual void agent_checked_in(int /*node*/) {}
  // Of a process that serves several nodes and goes on: those whose agents it says have ended.
  virtual std::vector<int> nodes_failed_in(const std::string& /*last_words*/) const { return {}; }
  // How many GPUs the job holds there, if the scheduler has said.
  virtual std::optional<int> gpus_held(int /*node*/) const { return {}; }

  // For messages about an agent that has failed to start, or is late. Empty if there is none.
  virtual std::string advice_on_failure() const { return ""; }
  virtual std::string advice_on_delay() const { return ""; }
};

}  // namespace xrun
