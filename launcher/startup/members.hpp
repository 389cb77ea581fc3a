#pragma once

#include "launcher/plan/plan.hpp"
#include "rendezvous/net/link.hpp"
#include "rendezvous/protocol/join_messages.hpp"
#include "scheduler_adapters/start/starter.hpp"

namespace xrun {

// The launcher's links to the xruns that have joined its job. Each starts its own node's agent.
class Members {
 public:
  struct Handlers {
    Callback on_output;
    std::function<void(int status, const std::string& text)> on_failure;
  };

  // The links are by node. The launcher's own node has none.
  Members(const EventLoop& loop, std::vector<std::unique_ptr<Link>> links);
  Members(const Members&) = delete;
  Members& operator=(const Members&) = delete;

  const EventLoop& loop() const { return loop_; }
  // `started` is the plan by which their agents start, and must outlive this.
  void listen(const Plan& started, Handlers handlers) {
    plan_ = &started;
    handlers_ = std::move(handlers);
  }
  // For Route::joined.
  std::unique_ptr<Starter> make_starter(const StartContext& context);
  // Only the first call for each member counts.
  void dismiss(const JobEnded& ending);
  void dismiss(int node, const JobEnded& ending);

 private:
  class JoinedAgent;
  class JoinedStarter;

  struct Member {
    std::unique_ptr<Link> link;
    StderrTail agents_errors;
    AgentProcess::OnEnd on_agent_end;
    bool is_dismissed = false;
  };

  void from_member(int node, const Frame& frame);
  void agent_ended(int node, const std::string& how);

  EventLoop loop_;
  const Plan* plan_ = nullptr;
  Handlers handlers_;
  std::vector<Member> members_;
};

}  // namespace xrun
