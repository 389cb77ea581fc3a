#pragma once

#include "scheduler_adapters/start/starter.hpp"

namespace xrun {

// Starts each agent as a task of the current SGE job.
std::unique_ptr<Starter> make_qrsh_starter(const StartContext& context);

}  // namespace xrun
