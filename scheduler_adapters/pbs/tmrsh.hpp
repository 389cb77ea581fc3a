#pragma once

#include "scheduler_adapters/interface/scheduler.hpp"

namespace xrun {

// Nothing under Torque, which has no pbs_tmrsh.
std::optional<std::string> find_tmrsh(const Environment& environment);

// Starts each agent as a task of the current PBS job.
std::unique_ptr<Starter> make_tmrsh_starter(const Scheduler& scheduler,
                                            const StartContext& context);

}  // namespace xrun
