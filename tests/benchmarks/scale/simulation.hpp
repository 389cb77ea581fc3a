// A job too large for any lab, in one process. docs/scale.md says which parts are the product's.
#pragma once

#include "benchmarks/scale/network.hpp"

namespace xrun::simulation {

struct Setting {
  int nodes = 12'500;
  int ranks_per_node = 8;
  int fanout = 32;
  bool encrypts = true;
  bool all_nodes_whole = false;  // otherwise only the two that are metered; see Node
  uint32_t seed = 1;             // picks who fails
  int stall_seconds = 600;
};

struct Step {
  std::string name;
  int rounds = 0;
  Cost root;
  Cost first_agent;  // which has the largest subtree
  Cost last_agent;   // a leaf
};

// Throws if a step has not had the right outcome. It takes over three times as many nodes as the
// fan-out.
std::vector<Step> simulate(const Setting& setting);

}  // namespace xrun::simulation
