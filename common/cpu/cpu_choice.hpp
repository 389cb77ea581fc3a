// CPUs that the user names: how they are written, and what they come to on a node.
#pragma once

#include <string_view>
#include <vector>

#include "common/cpu/topology.hpp"

namespace xrun {

// "0,4-7", or with sockets "0:0-2,5;1:*". `who` is the subject of an error.
CpuChoice parse_cpu_choice(std::string_view who, std::string_view text);

// Hexadecimal, with or without "0x".
CpuChoice parse_cpu_mask(std::string_view who, std::string_view text);

// The node's cores or hardware threads, in the order of that numbering.
std::vector<CpuList> numbered_units(const Topology& topology, CpuNumbering numbering);

// In the order of the choice. Refuses a number that is not the job's.
std::vector<CpuList> chosen_units(const CpuChoice& choice, CpuNumbering numbering,
                                  const Topology& topology);

}  // namespace xrun
