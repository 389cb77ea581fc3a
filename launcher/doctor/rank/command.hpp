// A rank's command, followed through wrappers and an interpreter to the script or module.
#pragma once

#include <span>
#include <string>

#include "common/text/duration.hpp"

namespace xrun::doctor {

void probe_command(std::span<const std::string> words, Duration timeout);

}  // namespace xrun::doctor
