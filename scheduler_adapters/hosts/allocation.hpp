// Where may this job run? Reads variables and files; resolves and contacts nothing.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/os/environment.hpp"
#include "scheduler_adapters/hosts/host.hpp"

namespace xrun {

enum class Scheduler { none, slurm, sge, pbs, lsf };

// "none", "slurm", "sge", "pbs" or "lsf".
std::string_view scheduler_name(Scheduler scheduler);

struct Allocation {
  // In order of first appearance, each once, with its slots summed. Never empty.
  std::vector<Host> hosts;
  // For messages: "-H", "hostfile 'hosts.txt'", "Slurm job 41", "SGE job 7".
  std::string source;
};

// The scheduler whose allocation this environment describes. A job id alone is not one.
Scheduler detect_scheduler(const Environment& environment);

// These throw an Error with the bad-input status, naming the file and line, or the variable, and
// quoting the bad entry.
std::optional<Allocation> read_scheduler_allocation(const Environment& environment);
Allocation read_hostfile(const std::string& path);
Allocation parse_host_option(std::string_view list);

}  // namespace xrun
