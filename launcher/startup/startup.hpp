#pragma once

#include <list>

#include "launcher/plan/plan.hpp"
#include "launcher/startup/members.hpp"
#include "launcher/startup/wireup.hpp"
#include "rendezvous/net/listener.hpp"
#include "rendezvous/protocol/wait_report.hpp"
#include "scheduler_adapters/starters.hpp"

namespace xrun {

// What a start-up has come to. Nodes are those of its plan.
struct StartedAgents {
  Launch launch;                 // with the nodes' addresses
  std::vector<NodePorts> ports;  // by node
  bool have_gpus = false;
  std::map<AgentId, std::unique_ptr<Link>> links;  // of those that hang from the root
};

// Starts the agents and sees them into the tree, within the start deadline. It has the sockets and
// processes, and Wireup decides.
class Startup {
 public:
  struct Handlers {
    std::function<void(const Diagnostic&)> say;
    // Exactly one of these two is called.
    std::function<void(int status, const Diagnostic&)> on_failure;
    std::function<void(StartedAgents)> on_ready;
    // If it is set and agrees, these nodes are left out and their fault fails nothing else.
    std::function<bool(const std::vector<int>& nodes, const Diagnostic& fault)> may_go_without;
    // If it is set, an agent that loses its parent calls the root, from `on_ready` until `close`.
    std::function<void(AgentId, std::unique_ptr<Link>)> on_orphan;
  };

  // For agents that are added to a running job. Node 0 then gets no ranks, and is there to prove
  // the others' addresses.
  struct Addition {
    std::string witness_path;   // if its agent is forked here, and is not the plan's
    bool has_stand_in = false;  // node 0 is no host of the job
    bool job_is_elsewhere = false;
    std::string job_id;
    AgentId first_agent{};  // node 0's; the others' follow it
  };

  Startup(const EventLoop& loop, const Options& options, const Plan& plan,
          const Environment& environment, AgentProcesses& agents, Members* members,
          Handlers handlers, std::optional<Addition> addition = std::nullopt);

  void begin();
  // Stops listening and dismisses the agents that have not been handed on.
  void close();

  const std::string& job_id() const { return ticket_.job_id; }
  bool is_under_way() const { return !closed_; }
  // These two are for while it is under way.
  int agents_up() const;
  WaitReport current_wait() const;

 private:
  StartContext start_context(Members* members);
  Wireup::Effects wireup_effects();
  void start_agents();
  Starter& starter_of(int node) const;
  bool may_lack_nics(std::optional<int> node) const;
  void open_listener();
  std::string ticket_for(std::optional<int> node, Route route) const;
  void admit_local(Fd socket);
  void from_local(std::unique_ptr<Link>& link, const Frame& frame);
  void take_question(Asker asker, const Frame& question);
  void take_caller(std::unique_ptr<Link>& link, const Frame& first);
  void describe_agents() const;
  void describe_addresses(const Launch& launch) const;
  void leave_out(int node);
  void finish();
  void stop_waiting();
  void start_deadline();
  void time_out();
  void agent_gone(const std::vector<int>& nodes, const std::string& how);
  std::string with_last_words(std::string text, int node) const;
  Cause cause_of_delay() const;
  void fail_start(int status, const Diagnostic& message);

  EventLoop loop_;
  const Options& options_;
  const Plan& plan_;
  const Environment& environment_;
  AgentProcesses& agents_;
  Handlers handlers_;
  bool has_witness_;
  Addition addition_;
  Starters starters_;
  std::optional<StartContext> witness_context_;
  std::unique_ptr<Starter> witness_starter_;
  Ticket ticket_;
  JobKey key_;
  Wireup wireup_;
  std::optional<Listener> listener_;
  std::list<std::unique_ptr<Link>> local_callers_;
  std::map<int, std::unique_ptr<Link>> links_;  // of the nodes that hang from the root
  Timer wireup_timer_;
  Timer warning_;
  Timer deadline_;
  bool closed_ = false;
};

}  // namespace xrun
