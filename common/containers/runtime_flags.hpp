// What a container runtime's command line does to a rank.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "common/os/environment.hpp"

namespace xrun {

// The namespace that each rank has to itself, in rising order of what it hides.
enum class Isolation {
  none,
  user,  // the other ranks' memory and descriptors
  pid,   // also their process ids
};

struct ContainerCommand {
  struct Cleaning {
    std::string cause;  // the flag or variable
    std::string remedy;
  };

  Isolation isolation = Isolation::none;
  // Set if the rank's variables do not get in.
  std::optional<Cleaning> cleaning;
  // If the command may never run, the script that has it, as a message would name that.
  std::string doubtful_in;
};

// Nothing unless the first word is a runtime that starts a container. Looks at how the runtime in
// the environment's PATH is installed, and so may block. Without `is_program` the word may be a
// mere argument.
std::optional<ContainerCommand> read_container_command(std::span<const std::string> words,
                                                       bool is_program,
                                                       const Environment& environment);

}  // namespace xrun
