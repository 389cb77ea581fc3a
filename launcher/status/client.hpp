#pragma once

#include "launcher/plan/options.hpp"

namespace xrun {

// What `xrun --status` prints. It asks this user's launchers on this host, and does not wait long
// for any.
std::string ask_for_status(const Options& options);

}  // namespace xrun
