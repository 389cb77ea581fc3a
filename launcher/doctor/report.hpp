#pragma once

#include "launcher/doctor/checks.hpp"

namespace xrun::doctor {

std::string as_text(const Plan& plan, const std::vector<Check>& checks);
std::string as_json(const Plan& plan, const Examination& found, const std::vector<Check>& checks);

}  // namespace xrun::doctor
