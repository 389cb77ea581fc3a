#pragma once

#include <vector>

#include "common/containers/container_commands.hpp"
#include "launcher/plan/plan.hpp"

namespace xrun {

// The warnings that the agents would give, for a job that is not run. Reads the scripts that the
// commands name, with no deadline.
std::vector<CleaningWarning> remark_on_containers(const Plan& plan);

}  // namespace xrun
