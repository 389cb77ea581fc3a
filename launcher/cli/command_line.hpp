// Reads the command line: which words are flags and whose, and which are programs.
#pragma once

#include "common/os/environment.hpp"
#include "launcher/plan/options.hpp"

namespace xrun {

// `arguments` come after the command's name. Throws an Error with the bad-input status.
Options parse_options(const std::vector<std::string>& arguments);

// The same, with defaults from files and variables for what it leaves open.
Options parse_options(const std::vector<std::string>& arguments, const Environment& environment);

}  // namespace xrun
