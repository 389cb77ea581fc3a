// The hosts on which a job may run. Reading them resolves and contacts nothing.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "scheduler_adapters/hosts/host.hpp"

namespace xrun {

struct Allocation {
  // In order of first appearance, each once, with its slots summed. Never empty.
  std::vector<Host> hosts;
  // For messages: "-H", "hostfile 'hosts.txt'", "Slurm job 41", "SGE job 7".
  std::string source;
};

// These throw an Error with the bad-input status, saying where the bad entry is and quoting it.
Allocation read_hostfile(const std::string& path);
// Bytes in the form of a host file, which may name no host.
std::vector<Host> parse_host_lines(std::string_view bytes, std::string_view origin);
Allocation parse_host_option(std::string_view list);
// Those of `all` that `some` names, in its order and with its counts where it has any.
Allocation pick_hosts(Allocation some, const Allocation& all);

// A host file in which each line stands for one rank.
struct HostSequence {
  Allocation allocation;
  std::vector<std::string> host_of_rank;
};
HostSequence read_host_sequence(const std::string& path);

}  // namespace xrun
