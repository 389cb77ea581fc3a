#pragma once

#include "scheduler_adapters/remote_shell/ticket_call.hpp"
#include "scheduler_adapters/start/spawned_agent_process.hpp"

namespace xrun {

// A program that runs the agent on another host, and that may or may not pass its stdin on.
class RemoteShellProcess : public AgentProcess {
 public:
  // Its three streams, and the agent's link.
  static constexpr int open_files = 4;

  // The command ends with the agent's path, to which the agent's arguments are added.
  RemoteShellProcess(const EventLoop& loop, StartCommand command, const std::string& ticket,
                     OnEnd on_end);

  std::string name() const override { return process_.name(); }
  std::string last_words() const override;
  Cause cause() const override;
  void cancel() override;
  void abandon() override { process_.abandon(); }

 private:
  void watch_output();
  void take_end(const std::string& how);

  OnEnd on_end_;
  SpawnedAgentProcess process_;
  TicketCall call_;
  std::optional<WatchedFd> output_;
};

}  // namespace xrun
