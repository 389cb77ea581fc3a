#pragma once

#include "scheduler_adapters/hosts/host.hpp"
#include "scheduler_adapters/start/spawned_agent_process.hpp"

namespace xrun {

// Starts an agent as a task of the current SGE job.
StartCommand qrsh_command(const Host& host, const std::string& agent_path,
                          const Environment& environment);

}  // namespace xrun
