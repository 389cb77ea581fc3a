// An agent that cannot reach its parent says so on stderr, in a line that is written and read only
// here. If it arrives, the agent's host still reaches the launcher, and the fault lies between the
// agent and its parent.
#pragma once

#include <string>

namespace xrun {

std::string parent_silence_line(int node, bool is_silent);

// By the last such line about that node.
bool tells_of_silent_parent(const std::string& last_words, int node);

}  // namespace xrun
