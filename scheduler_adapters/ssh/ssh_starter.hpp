#pragma once

#include "scheduler_adapters/ssh/config/overrides.hpp"
#include "scheduler_adapters/start/starter.hpp"

namespace xrun {

enum class SshMethod {
  automatic,  // libssh2 where it can honour the user's set-up exactly, otherwise the program
  program,
  libssh2,  // fails, with the reason, where automatic would turn to the program
};

// Runs `words` on the host, through the ssh program or the user's remote shell.
StartCommand remote_command(const Host& host, std::vector<std::string> words,
                            const Environment& environment, const ssh::Overrides& overrides);

// Starts agents over ssh or the user's remote shell, all hosts in parallel. Their stdin stays open
// until they are cancelled.
std::unique_ptr<Starter> make_ssh_starter(const StartContext& context, SshMethod method,
                                          const ssh::Overrides& overrides);

}  // namespace xrun
