#pragma once

#include "common/os/process.hpp"

namespace xrun {

// The words that start Python: the command itself, or its script's first line. Nothing if it is no
// Python, or only leads to one, as a shell script or a container's runtime does. It reads files.
std::optional<std::vector<std::string>> find_python_command(const ProcessSpec& process);

}  // namespace xrun
