#pragma once

#include "worker_lib/gpu/routing/route_choice.hpp"

namespace xrun::worker {

// A line for the route, and one for each rank.
std::vector<std::string> report_lines(const AllFacts& facts, const RouteChoice& choice,
                                      const std::string& nccl_path);

// Names the flag to change, if some ranks cannot see their neighbours' GPUs.
std::optional<std::string> warn_of_hidden_peers(const AllFacts& facts);

}  // namespace xrun::worker
