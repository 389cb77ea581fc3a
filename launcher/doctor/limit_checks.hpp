// Which limits are too low.
#pragma once

#include "launcher/doctor/report.hpp"

namespace xrun::doctor {

uint64_t amount(const std::string& text);

std::string size_text(uint64_t bytes);

std::vector<Check> judge_limits(const Findings& findings, int ranks);

}  // namespace xrun::doctor
