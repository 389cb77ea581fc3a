// The containers that a rank's command will start. MPIs read their settings before they first speak
// to the agent, so what they need there must be known before the rank runs.
#pragma once

#include <string>
#include <vector>

#include "common/containers/runtime_flags.hpp"
#include "common/os/process.hpp"

namespace xrun {

// 0 says that no rank runs in a container, and 1 that those in the ranks' scripts do run.
inline constexpr const char* container_variable = "XRUN_OPT_CONTAINER";

// Those in the command itself, in the text of `sh -c`, and in the shell scripts that it names.
// Reads files, and so may block.
std::vector<ContainerCommand> find_container_commands(const ProcessSpec& rank);

struct CleaningWarning {
  std::string text;
  std::string remedy;

  bool operator==(const CleaningWarning&) const = default;
  std::string with_remedy() const { return text + "; " + remedy; }
};

// Of containers that the ranks' variables do not reach, each warning once. No rank in one ever
// calls its agent, so the command is all there is to go by.
std::vector<CleaningWarning> warn_of_cleaning(const std::vector<ContainerCommand>& containers);

}  // namespace xrun
