#pragma once

#include "launcher/plan/plan.hpp"

namespace xrun {

std::string plan_as_text(const Plan& plan);
std::string plan_as_json(const Plan& plan);

}  // namespace xrun
