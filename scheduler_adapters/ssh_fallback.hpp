#pragma once

#include "scheduler_adapters/start/starter.hpp"

namespace xrun {

// Tries `ssh` for each host on which `native` fails before the agent checks in, and says so once.
// `native` adds one process for each node, in their order, and may throw part of the way.
std::unique_ptr<Starter> with_ssh_fallback(const StartContext& context,
                                           std::unique_ptr<Starter> native,
                                           std::unique_ptr<Starter> ssh);

}  // namespace xrun
