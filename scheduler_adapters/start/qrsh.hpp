#pragma once

#include "scheduler_adapters/host.hpp"
#include "scheduler_adapters/start/process_carrier.hpp"

namespace xrun {

// Starts an agent as a task of the current SGE job.
CarrierCommand qrsh_command(const Host& host, const std::string& agent_path,
                            const Environment& environment);

}  // namespace xrun
