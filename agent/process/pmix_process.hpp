// The process in which libpmix's server runs: a second one of the agent's program.
#pragma once

#include "common/os/process.hpp"

namespace xrun {

inline constexpr std::string_view pmix_server_flag = "--pmix-server";
inline constexpr const char* pmix_server_name = "xrun-pmix";

// `socket` is its connection to the agent.
ProcessSpec pmix_server_process(int socket);

// Such a process ends by itself soon after its ranks, and killing it would leave their files.
bool is_pmix_server(pid_t pid);

}  // namespace xrun
