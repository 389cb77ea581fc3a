#pragma once

#include "launcher/startup/startup.hpp"

namespace xrun {

// Agents that are started together while the job runs. They hang directly from the root. An
// address is proved by another host's probe, so node 0 of the batch is a witness: a second agent on
// a host of the job, which is dismissed afterwards.
class AgentBatch {
 public:
  struct Newcomer {
    Host host;
    int ranks = 1;  // for which its GPUs and ports must do
    // If an xrun there has asked to join.
    std::optional<NodeCommand> command;
    std::unique_ptr<Link> member;
  };

  struct Handlers {
    std::function<void(const Diagnostic&)> say;
    // One of these two is called, from the loop, unless the batch is wound up first. The links
    // are the newcomers' alone.
    std::function<void(const Diagnostic&)> on_failure;
    std::function<void(StartedAgents)> on_ready;
    // If it is set, the others go on without a newcomer that fails.
    std::function<void(int node, const Diagnostic&)> on_left_out;
  };

  // Newcomer i is node i + 1, and its agent's id follows `first_agent` by as much. A batch must
  // never be destroyed, since its starters' threads may refer to it.
  AgentBatch(const EventLoop& loop, const Options& options, const Environment& environment,
             const std::string& job_id, AgentId first_agent);

  void start(const Plan& job, std::vector<Newcomer> newcomers, Handlers handlers);
  // Stops the start, if that is under way. Calls back like AgentProcesses::wind_up.
  void wind_up(Duration timeout, Callback on_done);

  const Plan& plan() const { return plan_; }
  bool is_starting() const { return is_starting_; }
  AgentId agent_of(int node) const { return AgentId{number_of(addition_.first_agent) + node}; }
  // Nothing if the agent is not one of its newcomers.
  std::optional<int> node_of(AgentId agent) const;
  // The witness is on a host of the job, and is not this machine standing in for one.
  bool has_jobs_witness() const { return !addition_.has_stand_in; }
  // Null unless the newcomers asked to join.
  Members* members() { return members_ ? &*members_ : nullptr; }

 private:
  void plan_start(const Plan& job, std::vector<Newcomer> newcomers);
  bool leave_out(const std::vector<int>& nodes, const Diagnostic& fault) const;
  void give_up(const Diagnostic& message);
  void end_start();

  EventLoop loop_;
  Options options_;
  const Environment& environment_;
  Startup::Addition addition_;
  Handlers handlers_;
  Plan plan_;
  bool is_starting_ = true;
  std::optional<Members> members_;
  AgentProcesses processes_;
  std::optional<Startup> startup_;
};

}  // namespace xrun
