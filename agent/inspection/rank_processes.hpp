#pragma once

#include "rendezvous/status/status_messages.hpp"

namespace xrun {

// Each status comes with the pid that the agent started. Fills in the program's own pid, its state,
// CPU time, the memory of its largest process and libxrun's calls, from /proc. `callers` are known
// to be some ranks' programs.
CallSummary look_at_processes(const std::string& job_id, int job_size,
                              const std::map<int, pid_t>& callers, std::vector<RankStatus>& ranks);

// By rank, what its other processes add to the memory of its largest. Forked workers share most of
// their pages, so only those of their own count. It can take seconds.
std::map<int, int64_t> memory_of_helpers(const std::map<int, pid_t>& started);

}  // namespace xrun
