// --srun-args: the user's own flags for the srun that starts the agents.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace xrun {

// Refuses those that would break xrun's step, and words that srun would take for its command.
void check_srun_arguments(std::string_view who, const std::vector<std::string>& arguments);

// pyxis's --container-workdir, which is meant for the ranks.
std::optional<std::string> container_directory(const std::vector<std::string>& arguments);

}  // namespace xrun
