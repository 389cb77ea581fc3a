#include "scheduler_adapters/ssh/ssh_starter.hpp"

#include "common/text.hpp"
#include "scheduler_adapters/ssh/ssh_program.hpp"

namespace xrun {

struct SshStarter::State {
  EventLoop loop;
  SshMethod method;
  Environment environment;
};

SshStarter::SshStarter(const EventLoop& loop, SshMethod method, const Environment& environment)
    : state_(std::make_shared<State>(State{loop, method, environment})) {}

SshStarter::~SshStarter() = default;

std::unique_ptr<Carrier> SshStarter::start(const Host& host, const std::string& agent_path,
                                           const std::string& ticket, Carrier::OnEnd on_end) {
  return std::make_unique<ProcessCarrier>(
      state_->loop,
      ssh_program_command(host, "exec " + shell_word(agent_path), state_->environment), ticket,
      std::move(on_end));
}

}  // namespace xrun
