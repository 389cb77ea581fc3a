#pragma once

#include <list>

#include "launcher/membership/agent_batch.hpp"
#include "launcher/membership/host_discovery.hpp"
#include "launcher/membership/host_pool.hpp"

namespace xrun {

// Brings new and returning hosts into a job that may grow, as spares: those that its list or its
// discovery script names, and those whose own xrun asks to join.
class Recruiter {
 public:
  struct Handlers {
    std::function<void(const Diagnostic&)> say;
    std::function<const Plan&()> current_plan;
    // They are in the roster.
    std::function<void(std::map<AgentId, std::unique_ptr<Link>>)> on_arrived;
    // The discovery script has stopped listing it.
    std::function<void(AgentId, const std::string& why)> on_withdrawn;
    Members::Handlers members;
  };

  // What the references name outlives it.
  Recruiter(const EventLoop& loop, const Options& options, const Environment& environment,
            Roster& roster, std::string job_id, Handlers handlers);

  // For when the first agents are up.
  void begin(const Plan& first);
  void take_latecomer(JoinRequest request, std::unique_ptr<Link> link);
  // An agent is gone, and another may take its place. If it `has_failed`, its host is left out.
  void note_departure(AgentId agent, bool has_failed);
  // Tells the xrun that started this agent, if it is a latecomer.
  void dismiss_member(AgentId agent, const JobEnded& ending);
  // Takes in nobody else, and tells the latecomers.
  void close(const JobEnded& ending);
  void wind_up(Duration timeout, const Callback& on_done);

 private:
  struct Latecomer {
    JoinRequest request;
    std::unique_ptr<Link> link;
  };

  void take_hosts(std::vector<Host> hosts);
  void recruit_soon();
  void recruit();
  std::vector<AgentBatch::Newcomer> admit_latecomers();
  std::string unused_name(const std::string& host, const std::vector<Host>& others) const;
  Plan living_plan() const;
  void start(std::vector<AgentBatch::Newcomer> newcomers);
  void enrol(AgentBatch& batch, StartedAgents started);
  std::optional<Diagnostic> learn_witness(const NodeAddress& proved);
  void fail_batch(AgentBatch& batch, const Diagnostic& fault);
  void turn_down(AgentBatch& batch, int node, const Diagnostic& fault);

  EventLoop loop_;
  const Options& options_;
  const Environment& environment_;
  Roster& roster_;
  std::string job_id_;
  Handlers handlers_;
  TimerSet timers_;
  HostPool pool_;
  std::optional<HostDiscovery> discovery_;
  std::string discovery_failure_;  // the last that was told
  std::list<Latecomer> latecomers_;
  std::list<AgentBatch> batches_;
  std::map<AgentId, Host> starting_;
  Timer next_round_;
  bool is_open_ = false;
};

}  // namespace xrun
