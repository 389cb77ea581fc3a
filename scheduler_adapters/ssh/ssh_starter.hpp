#pragma once

#include <memory>
#include <string>

#include "common/os/environment.hpp"
#include "common/os/event_loop.hpp"
#include "scheduler_adapters/hosts/host.hpp"
#include "scheduler_adapters/ssh/config/overrides.hpp"
#include "scheduler_adapters/ssh/late_names.hpp"
#include "scheduler_adapters/start/agent_process.hpp"

namespace xrun {

enum class SshMethod {
  automatic,  // libssh2 where it can honour the user's set-up exactly, otherwise the program
  program,
  libssh2,  // fails, with the reason, where automatic would turn to the program
};

// Starts agents over ssh, all hosts in parallel. Must outlive its carriers.
class SshStarter {
 public:
  SshStarter(const EventLoop& loop, SshMethod method, const ssh::Overrides& overrides,
             const Environment& environment, std::shared_ptr<ssh::LateNames> late_names);
  ~SshStarter();

  // Runs `agent_path` on the host with `ticket` on its stdin, which then stays open until the
  // carrier is cancelled or destroyed. Never blocks.
  std::unique_ptr<AgentProcess> start(const Host& host, const std::string& agent_path,
                                      const std::string& ticket, AgentProcess::OnEnd on_end);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace xrun
