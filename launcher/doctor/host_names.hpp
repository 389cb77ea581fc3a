#pragma once

#include "launcher/plan/plan.hpp"

namespace xrun::doctor {

// "gpu[01-16,20], login". The nodes ascend.
std::string fold_hosts(const Plan& plan, const std::vector<int>& nodes);

}  // namespace xrun::doctor
