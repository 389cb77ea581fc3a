#pragma once

#include <map>

#include "launcher/doctor/findings/findings.hpp"

namespace xrun::doctor {

// A host's findings in words, as --json shows them.
std::map<std::string, std::vector<std::string>> findings_by_key(const Findings& findings);

}  // namespace xrun::doctor
