// Asking another program something, with a deadline.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/os/environment.hpp"
#include "common/text/duration.hpp"

namespace xrun {

// Blocks. The standard output of a program that succeeds in time.
std::optional<std::string> capture_output(std::vector<std::string> argv, Environment environment,
                                          Duration limit);

// The same whatever its status, for a caller that reaps all of its children elsewhere.
std::string output_until_end(std::vector<std::string> argv, Environment environment,
                             Duration limit);

}  // namespace xrun
