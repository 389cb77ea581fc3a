#pragma once

#include "scheduler_adapters/start/starter.hpp"

namespace xrun {

// Starts agents as children of this process. Their stdin is their link.
std::unique_ptr<Starter> make_local_starter(const StartContext& context);

}  // namespace xrun
