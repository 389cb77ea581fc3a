// The process that a starter runs forks the agent and stays above it, so that whichever of the
// two is killed, the other is left to clean up.
#pragma once

#include <csignal>
#include <string>

#include "common/text/duration.hpp"

namespace xrun {

// Returns in the agent only. Must come before any thread. The guardian writes its own name over
// `program`, which is argv[0].
void fork_agent_under_guardian(char* program);

// The agent is sent SIGCONT when that happens, which also wakes a stopped one.
bool guardian_has_died();

// The guardian kills the agent and all below it, unless this is called again in that time.
void renew_lease(Duration lease);

// What the agent is sent when the guardian gets SIGUSR1 or SIGUSR2. Other signals pass as they are.
inline int as_passed_on(int user_signal) { return SIGRTMIN + (user_signal == SIGUSR1 ? 0 : 1); }

// If the agent is killed, the guardian removes the files that match its last few such patterns.
void remove_if_agent_is_killed(const std::string& pattern);
// Makes room for another pattern.
void note_removal(const std::string& pattern);

// The ssh, srun, qrsh or xrun that started this process has gone, since stderr has no reader.
bool starter_has_gone();

}  // namespace xrun
