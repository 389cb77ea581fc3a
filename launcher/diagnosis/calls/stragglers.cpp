#include "launcher/diagnosis/calls/stragglers.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace xrun {
namespace {

constexpr int64_t least_lost = Pace::whole / 10;
// Equal waits reach this from 16 on, and a few long ones, as for a checkpoint, never do.
constexpr int64_t least_spreads = 4;

// A rank that serves the others, outside their collectives, does not wait either.
bool joins_in_collectives(const CallSummary& calls, int rank) {
  uint64_t own = 0;
  uint64_t most = 0;
  for (const Cohort& cohort : calls.cohorts) {
    most = std::max(most, cohort.issued);
    if (cohort.ranks.contains(rank)) own = std::max(own, cohort.issued);
  }
  return own >= most / 10;
}

}  // namespace

// The slow rank is the one that does not wait. What it waits, the others would wait without it too.
std::optional<Straggler> find_straggler(const Plan& plan, const CallSummary& calls) {
  const Pace& pace = calls.pace;
  const std::vector<Pace::Rank>& least = pace.least_waiting;
  if (pace.ranks < 2 || least.empty()) return std::nullopt;
  const int64_t floor = least.front().waited;
  const int64_t near_floor = floor + (pace.total_waited_for_all / pace.ranks - floor) / 4;

  Straggler straggler{.slowest = least.front().rank,
                      .host = plan.nodes[plan.ranks.node_of(least.front().rank)].name,
                      .gpus = least.front().gpus};
  int64_t others_waited = pace.total_waited_for_all;
  int64_t others_spread = pace.total_spread;
  for (const Pace::Rank& each : least) {
    if (each.waited > near_floor) break;
    straggler.ranks.push_back(each.rank);
    others_waited -= each.waited_for_all;
    others_spread -= each.spread;
  }
  const int slow = static_cast<int>(straggler.ranks.size());
  const int others = pace.ranks - slow;
  if (slow == 0 || slow > others || slow == Pace::most_ranks) return std::nullopt;
  const int64_t lost = others_waited / others - floor;
  if (lost < least_lost || lost < least_spreads * others_spread / others) return std::nullopt;

  if (!joins_in_collectives(calls, straggler.slowest)) return std::nullopt;

  std::ranges::sort(straggler.ranks);
  straggler.lost_share = static_cast<double>(lost) / Pace::whole;
  const bool names_gpu = slow == 1 && !straggler.gpus.empty();
  straggler.text = fmt::format(
      "{}{} {} slow, call after call: the other ranks lose {:.0f}% of their time waiting for {}",
      plan.name_ranks(straggler.ranks), names_gpu ? fmt::format(" (GPU {})", straggler.gpus) : "",
      slow == 1 ? "is" : "are", 100 * straggler.lost_share, slow == 1 ? "it" : "them");
  return straggler;
}

}  // namespace xrun
