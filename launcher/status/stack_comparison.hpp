#pragma once

#include <set>

#include "launcher/diagnosis/status_collector.hpp"
#include "launcher/plan/plan.hpp"

namespace xrun {

// Finds, in several samples of all ranks' stacks, those that are never where the others always are.
// That is all that can be said of a program whose calls cannot be seen.
class StackComparison {
 public:
  static constexpr int samples_needed = 5;

  // False once no further sample can show an odd rank.
  bool add(const RankStatuses& statuses);
  bool is_complete() const { return samples_ >= samples_needed; }

  // Empty if there are none. Of two ranks that differ, both are odd.
  std::vector<int> odd_ranks() const;
  // Their stacks, and that of one of the others.
  std::vector<std::string> describe(const Plan& plan) const;

 private:
  struct Frames {
    std::set<std::string> always;
    std::set<std::string> ever;
    std::vector<std::string> latest;
  };

  std::map<int, Frames> ranks_;
  int samples_ = 0;
};

}  // namespace xrun
