#include "launcher/status/stack_comparison.hpp"

#include <algorithm>
#include <iterator>

#include "launcher/status/snapshot.hpp"

namespace xrun {

bool StackComparison::add(const RankStatuses& statuses) {
  for (const auto& [number, rank] : statuses.ranks) {
    if (rank.end) {
      ranks_.erase(number);
      continue;
    }
    if (rank.stack.empty()) return false;
    Frames& frames = ranks_[number];
    const std::set<std::string> now(rank.stack.begin(), rank.stack.end());
    if (samples_ == 0) frames.always = now;
    std::erase_if(frames.always, [&](const std::string& frame) { return !now.contains(frame); });
    frames.ever.insert(now.begin(), now.end());
    frames.latest = rank.stack;
  }
  ++samples_;
  return !odd_ranks().empty();
}

std::vector<int> StackComparison::odd_ranks() const {
  struct Tally {
    size_t always = 0;
    size_t ever = 0;
  };
  std::map<std::string_view, Tally> tallies;
  for (const auto& [number, frames] : ranks_) {
    for (const std::string& frame : frames.always) ++tallies[frame].always;
    for (const std::string& frame : frames.ever) ++tallies[frame].ever;
  }
  // The frame that sets the fewest apart. Those further in split the others by what they wait for.
  std::string dividing;
  size_t most = 0;
  for (const auto& [frame, tally] : tallies) {
    const bool divides = tally.always == tally.ever && tally.always < ranks_.size();
    if (divides && frame != "??" && tally.always > most) {
      most = tally.always;
      dividing = frame;
    }
  }
  const bool is_pair = most == 1 && ranks_.size() == 2;
  std::vector<int> odd;
  if (2 * most <= ranks_.size() && !is_pair) return odd;
  for (const auto& [number, frames] : ranks_) {
    if (is_pair || !frames.ever.contains(dividing)) odd.push_back(number);
  }
  return odd;
}

std::vector<std::string> StackComparison::describe(const Plan& plan) const {
  constexpr size_t most_stacks = 3;
  const std::vector<int> odd = odd_ranks();
  RankStatuses of_odd;
  RankStatuses of_others;
  for (const auto& [number, frames] : ranks_) {
    // Ranks that spin are at another place each time, so one of them stands for the rest.
    RankStatuses& side = std::ranges::binary_search(odd, number) ? of_odd : of_others;
    if (&side == &of_odd || side.ranks.empty())
      side.ranks[number] = {.rank = number, .stack = frames.latest};
  }
  std::vector<std::string> lines = stack_groups(plan, of_odd, most_stacks);
  std::ranges::move(stack_groups(plan, of_others), std::back_inserter(lines));
  return lines;
}

}  // namespace xrun
