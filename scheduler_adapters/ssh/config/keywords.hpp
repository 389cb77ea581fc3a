#pragma once

#include "scheduler_adapters/ssh/config/config_file.hpp"

namespace xrun::ssh {

// Whether an agent starts in the same way with and without this line.
bool is_harmless(const ConfigLine& line);

}  // namespace xrun::ssh
