// Whether python -m would find its module. Only the interpreter knows where it looks.
#pragma once

#include "common/os/environment.hpp"
#include "launcher/doctor/rank/command_line.hpp"

namespace xrun::doctor {

// Runs our code with the line's options, in place of what the line would run.
std::vector<std::string> python_command(const std::string& interpreter, const CommandLine& line,
                                        const char* code);

struct ModuleSearch {
  std::optional<std::string> file;
  std::optional<std::string> missing;  // the module, one of its packages, or its __main__
};

// `line` ends with the -m. Neither member is set if the interpreter cannot tell.
ModuleSearch find_python_module(const std::string& interpreter, const CommandLine& line,
                                const Environment& environment);

}  // namespace xrun::doctor
