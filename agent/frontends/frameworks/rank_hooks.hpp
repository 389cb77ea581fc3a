#pragma once

#include "agent/process/rank_plan.hpp"
#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// Has the ranks load what is in hooks/: the preloaded libraries, and Python's start-up file. A rank
// that cannot load them runs without. It reads the programs' files, so it may block. With -v,
// it returns what is already known to keep calls from being watched.
std::vector<std::string> add_hooks(const Launch& launch, std::vector<RankPlan>& plans);

// Has a rank's Python become a fork server as it starts. `flags` are the words of its command, or
// of its script's first line. Returns what prevents that, if anything does.
std::optional<std::string> add_fork_server_hooks(const std::vector<std::string>& flags,
                                                 ProcessSpec& process);

}  // namespace xrun
