#include "scheduler_adapters/ssh/ssh_starter.hpp"

#include "common/error.hpp"
#include "common/os/process.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/ssh/libssh2_agent_process.hpp"
#include "scheduler_adapters/ssh/ssh_agent_process.hpp"

namespace xrun {
namespace {

// Lets one carrier take over from another.
struct ReplaceableAgentProcess : AgentProcess {
  std::string name() const override { return current->name(); }
  std::string last_words() const override { return current->last_words(); }
  void cancel() override { current->cancel(); }
  void abandon() override { current->abandon(); }

  std::unique_ptr<AgentProcess> current;
};

}  // namespace

struct SshStarter::State {
  std::unique_ptr<AgentProcess> run_program(const ssh::RemoteCommand& remote, bool wait_for_name,
                                            AgentProcess::OnEnd on_end) const {
    return std::make_unique<ssh::SshAgentProcess>(
        loop, workers.look_ups, wait_for_name ? late_names : nullptr,
        ssh::program_command(remote.host, remote.command, environment, overrides), remote.input,
        std::move(on_end));
  }

  // Hosts that start together share one reading of the files, and a later start reads them anew.
  std::shared_ptr<ssh::UserSetup> setup() {
    std::shared_ptr<ssh::UserSetup> shared = setup_in_use.lock();
    if (!shared) setup_in_use = shared = std::make_shared<ssh::UserSetup>(environment, overrides);
    return shared;
  }

  EventLoop loop;
  SshMethod method;
  ssh::Overrides overrides;
  Environment environment;
  std::shared_ptr<ssh::LateNames> late_names;
  ssh::Workers workers;
  std::weak_ptr<ssh::UserSetup> setup_in_use;
};

SshStarter::SshStarter(const EventLoop& loop, SshMethod method, const ssh::Overrides& overrides,
                       const Environment& environment, std::shared_ptr<ssh::LateNames> late_names)
    : state_(std::make_shared<State>(
          State{loop, method, overrides, environment, std::move(late_names)})) {}

SshStarter::~SshStarter() = default;

std::unique_ptr<AgentProcess> SshStarter::start(const Host& host, const std::string& agent_path,
                                                const std::string& ticket,
                                                AgentProcess::OnEnd on_end) {
  const ssh::RemoteCommand remote{host, "exec " + shell_word(agent_path), ticket};
  if (state_->method == SshMethod::program) {
    return state_->run_program(remote, true, std::move(on_end));
  }

  auto process = std::make_unique<ReplaceableAgentProcess>();
  auto on_give_up = [state = state_, &current = process->current, remote, on_end](
                        const std::string& reason, bool looked_up_name) {
    if (state->method == SshMethod::libssh2) {
      on_end(fmt::format("libssh2: {}; try --launcher ssh", reason));
    } else if (!find_in_path("ssh", state->environment)) {
      on_end(fmt::format("libssh2: {}; and there is no ssh program in PATH", reason));
    } else {
      current = state->run_program(remote, !looked_up_name, on_end);
    }
  };
  process->current = std::make_unique<ssh::Libssh2AgentProcess>(
      state_->loop, state_->workers, state_->setup(), state_->late_names, remote, std::move(on_end),
      std::move(on_give_up));
  return process;
}

}  // namespace xrun
