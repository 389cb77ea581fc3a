#pragma once

#include "common/os/environment.hpp"
#include "common/os/fd.hpp"
#include "launcher/doctor/findings/findings.hpp"

namespace xrun::doctor {

int number_from_xrun(const char* variable);

// Prints it at once, so that it counts even if this process then hangs or crashes.
void emit(Finding finding);

std::string real_path(const std::string& path);

}  // namespace xrun::doctor
