#pragma once

#include "common/os/environment.hpp"
#include "common/os/fd.hpp"
#include "launcher/doctor/findings/findings.hpp"

namespace xrun::doctor {

int number_from_xrun(const char* variable);

void emit(std::string key, std::string value);

std::string real_path(const std::string& path);

}  // namespace xrun::doctor
