#pragma once

#include "rendezvous/protocol/job_messages.hpp"
#include "rendezvous/protocol/wireup_messages.hpp"

namespace xrun {

// Where each node runs an xrun, what that one was given replaces what the launcher was given. A
// spawned world keeps its programs.
void adopt_command(const NodeCommand& command, Launch& launch);

}  // namespace xrun
