// Whether a Python runs xrun's hook, and which distributed libraries it has. It is asked itself.
#pragma once

#include "common/os/environment.hpp"
#include "common/text/duration.hpp"
#include "launcher/doctor/rank/command_line.hpp"

namespace xrun::doctor {

struct PythonLibraries {
  bool is_hooked = false;
  std::optional<std::string> isolating_flag;
  std::vector<std::string> watched;
  std::vector<std::string> unwatched;
  std::vector<std::string> mpi_extensions;  // mpi4py's files
  std::optional<std::string> pytorch;       // with its version, if it could be imported in time
  std::optional<std::string> pytorch_obstacle;
  bool has_pytorch = false;
};

// Nothing if it does not answer. Of the libraries, it imports only PyTorch.
std::optional<PythonLibraries> find_python_libraries(const std::string& interpreter,
                                                     const CommandLine& line,
                                                     Environment environment, Duration limit);

}  // namespace xrun::doctor
