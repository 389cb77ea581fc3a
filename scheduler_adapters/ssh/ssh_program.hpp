#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>

#include "common/os/environment.hpp"
#include "scheduler_adapters/hosts/host.hpp"
#include "scheduler_adapters/ssh/config/overrides.hpp"
#include "scheduler_adapters/start/spawned_agent_process.hpp"

namespace xrun::ssh {

// Runs `remote_command` through the ssh program, which will not prompt and will relay its stdin,
// whatever the user's config says. Host-key checking and authentication stay as configured.
StartCommand program_command(const Host& host, const std::string& remote_command,
                             Environment environment, const Overrides& overrides = {});

struct Destination {
  std::string name;
  int family = AF_UNSPEC;
};

// Blocks, and asks ssh what such a command would connect to. Nothing if ssh does not say, or goes
// through a proxy, which may know names that this host does not.
std::optional<Destination> direct_destination(StartCommand command);

}  // namespace xrun::ssh
