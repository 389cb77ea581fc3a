// Ranks usually get the launcher's variables on top of their agent's. But a start command may pass
// them on itself, through a container or a prolog that changes some on purpose. The agent's then
// win, which also keeps unset what was unset on the way.
#pragma once

#include <set>
#include <string>

#include "common/os/environment.hpp"

namespace xrun {

// Adds a list of the command's variables to them.
void mark_as_handed_on(Environment& of_command);

// Takes that list out again. Empty if there is none.
std::set<std::string> take_handed_names(Environment& of_agent);

}  // namespace xrun
