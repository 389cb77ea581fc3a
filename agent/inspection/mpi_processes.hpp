// What /proc tells of the ranks' processes, through any wrapper or container.
#pragma once

#include <string>
#include <vector>

#include "agent/process/descendants.hpp"

namespace xrun {

enum class SharedMemory {
  of_the_host,
  of_one_container,  // all the ranks have the same /dev/shm, but it is not the host's
  apart,
};

// The job's processes are those with `world_name` in their environment. With `needs_pids`, ranks
// are apart unless they are also in one namespace of process ids. May block.
SharedMemory survey_shared_memory(const std::string& world_name, size_t local_ranks,
                                  bool needs_pids);

// The files of the PMIx libraries that they have loaded. May block.
std::vector<std::string> pmix_libraries_in_use(const std::string& world_name);

// The oldest process that holds the other end of a loopback connection; its children may too.
std::optional<ProcessFacts> process_at_other_end(int socket);

}  // namespace xrun
