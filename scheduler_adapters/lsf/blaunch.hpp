#pragma once

#include "scheduler_adapters/interface/scheduler.hpp"

namespace xrun {

std::optional<std::string> find_blaunch(const Environment& environment);

// Starts each agent as a task of the current LSF job.
std::unique_ptr<Starter> make_blaunch_starter(const Scheduler& scheduler,
                                              const StartContext& context);

}  // namespace xrun
