#pragma once

#include <set>

#include "launcher/plan/plan.hpp"

namespace xrun {

// What the agents have had to kill in one attempt, in two lines however large the job.
class KillTally {
 public:
  void add(const Killed& killed);
  // `signal` is the one that began the grace period.
  std::vector<std::string> describe(const Plan& plan, int signal) const;

 private:
  std::set<int> ranks_;
  std::set<int> nodes_with_leftovers_;
  std::set<std::string> commands_;
  size_t leftovers_ = 0;
};

}  // namespace xrun
