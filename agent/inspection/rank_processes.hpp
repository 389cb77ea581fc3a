#pragma once

#include "rendezvous/status/status_messages.hpp"

namespace xrun {

// Each status comes with the pid that the agent started. Fills in the program's own pid, its state,
// CPU time and libxrun's calls, from /proc. `callers` are known to be some ranks' programs.
CallSummary look_at_processes(const std::string& job_id, int job_size,
                              const std::map<int, pid_t>& callers, std::vector<RankStatus>& ranks);

}  // namespace xrun
