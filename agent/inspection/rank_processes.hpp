#pragma once

#include "rendezvous/protocol/status_messages.hpp"

namespace xrun {

// Each status comes with the pid that the agent started. Fills in the program's own pid, its state,
// CPU time and calls, from /proc.
void look_at_processes(const std::string& job_id, std::vector<RankStatus>& ranks);

}  // namespace xrun
