// libpmix's server. The library can be started only once in a process, and keeps one program's
// data for the next, so each world gets a fresh process.
#pragma once

namespace xrun {

// That process's main. It ends when the agent's socket closes, even if the agent was killed.
[[noreturn]] void run_pmix_server();

}  // namespace xrun
