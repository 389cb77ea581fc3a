#pragma once

#include "common/os/environment.hpp"

namespace xrun {

// Its path, or else just its name. A job's PATH often lacks SGE's own programs.
std::string find_sge_program(const std::string& name, const Environment& environment);

}  // namespace xrun
