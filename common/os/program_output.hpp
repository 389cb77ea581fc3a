// Asking another program something, with a deadline.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/os/process.hpp"

namespace xrun {

struct ProgramLimits {
  Duration time{};         // 0: none
  size_t bytes = 1 << 20;  // of each stream, whose end is kept
};

struct ProgramOutcome {
  ProgramLimits limits;
  std::optional<ProcessEnd> end;  // none if its time ran out, or somebody else reaped it
  std::string output;
  std::string errors;
  bool output_is_cut = false;

  // The Error says how `name` ended, with its last line.
  void throw_if_failed(std::string_view name) const;
};

// Blocks. It sets the streams itself, and leaves nothing of the program's process group. Throws
// like `spawn`.
ProgramOutcome run_program(ProcessSpec spec, ProgramLimits limits,
                           const std::function<void(pid_t)>& on_started = nullptr);

// The standard output of a program that succeeds in time.
std::optional<std::string> capture_output(std::vector<std::string> argv, Environment environment,
                                          Duration limit);

// The same whatever its status, for a caller that reaps all of its children elsewhere.
std::string output_until_end(std::vector<std::string> argv, Environment environment,
                             Duration limit);

}  // namespace xrun
