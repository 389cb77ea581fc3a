#include "launcher/diagnosis/calls/standstills.hpp"

#include <algorithm>

namespace xrun {
namespace {

// What a wait cannot end without. Ranks in one collective share it.
struct Need {
  const Wait* wait;
  std::vector<int> waiters;
  std::vector<int> callers;  // it needs a call from each, or for a receive from any one
  size_t spare = 0;          // how many of them may go on without it ending
};

class StandstillSearch {
 public:
  explicit StandstillSearch(const WaitGraph& graph)
      : graph_(graph), is_stuck_(graph.plan.ranks.size()), needs_of_(is_stuck_.size()) {
    for (const Wait& wait : graph.calls.waits) {
      if (is_libxruns(wait)) add(wait);
    }
    release_those_with_hope();
  }

  std::vector<WaitLink> cycle() const {
    const auto is_stuck = [this](int rank) { return is_stuck_[rank]; };
    int rank =
        static_cast<int>(std::find(is_stuck_.begin(), is_stuck_.end(), true) - is_stuck_.begin());
    if (rank == std::ssize(is_stuck_)) return {};
    std::vector<WaitLink> path;
    std::map<int, ptrdiff_t> place;
    while (place.emplace(rank, path.size()).second) {
      const Need& need = needs_[std::ranges::min(
          needs_of_[rank], {}, [this](size_t each) { return needs_[each].wait->waiter; })];
      path.push_back({rank, need.wait});
      rank = *std::ranges::find_if(need.callers, is_stuck);
    }
    return {path.begin() + place.at(rank), path.end()};
  }

 private:
  void add(const Wait& wait) {
    const std::vector<int> ranks = wait.ranks.list();
    const bool is_still = wait.state == watch_blocked;
    if (!is_still || wait.call.is_collective()) {
      std::vector<int> callers = is_still ? absent_from(wait) : std::vector<int>();
      const size_t spare = std::max<size_t>(callers.size(), 1) - 1;
      return add({&wait, ranks, std::move(callers), spare});
    }
    for (const int rank : ranks) add({&wait, {rank}, peers_needed(wait, rank)});
  }

  void add(Need need) {
    for (const int rank : need.waiters) {
      is_stuck_[rank] = true;
      needs_of_[rank].push_back(needs_.size());
    }
    needs_.push_back(std::move(need));
  }

  // Whether the rank's log tells all that it has done in the group, and it can do more there. What
  // a rank has sent before it finalized may still be on its way.
  bool is_accounted_for(const GroupId& group, int rank) const {
    if (const Cohort* const own = graph_.cohort_of(group, rank)) return !own->has_left;
    const Cohort* const whole = graph_.cohort_of(group.whole(), rank);
    return whole != nullptr && !whole->is_incomplete;
  }

  // No rank gets through a collective before all have entered it, since they compare signatures.
  std::vector<int> absent_from(const Wait& wait) const {
    const GroupId& group = *wait.group;
    std::vector<int> absent = graph_.behind(group, wait.call.sequence).list();
    std::ranges::copy_if(graph_.strangers_to(group).list(), std::back_inserter(absent),
                         [&](int rank) { return is_accounted_for(group, rank); });
    return absent;
  }

  // None if the message may be able to get through.
  std::vector<int> peers_needed(const Wait& wait, int rank) const {
    const GroupId& group = *wait.group;
    const int peer = wait.call.root;
    if (peer >= 0 && wait.call.pattern == watch_send) {
      const auto theirs = graph_.traffic_of(peer, rank, group);
      const auto from_anybody = graph_.traffic_of(peer, watch_anybody, group);
      const bool is_unread = theirs && !theirs->is_read && !from_anybody->is_read;
      return is_unread && is_accounted_for(group, peer) ? std::vector{peer} : std::vector<int>();
    }
    std::vector<int> senders = {peer};
    if (peer < 0) {
      senders = graph_.members_of(group).without({rank}).list();
      const Cohort* const own = graph_.cohort_of(group, rank);
      if (own == nullptr || std::ssize(senders) + 1 != own->group_size) return {};
    }
    const bool has_had_all = std::ranges::all_of(senders, [&](int sender) {
      return is_accounted_for(group, sender) &&
             graph_.has_received_all(rank, sender, group) == true;
    });
    return has_had_all ? senders : std::vector<int>();
  }

  // A rank that may go on may make any call, and so lets others go on.
  void release_those_with_hope() {
    std::vector<std::vector<Need*>> needed_by(is_stuck_.size());
    std::vector<int> released;
    for (int rank = 0; rank < std::ssize(is_stuck_); ++rank) {
      if (!is_stuck_[rank]) released.push_back(rank);
    }
    const auto release_waiters = [&](Need& need) {
      for (const int rank : std::exchange(need.waiters, {})) {
        if (is_stuck_[rank]) released.push_back(rank);
        is_stuck_[rank] = false;
      }
    };
    for (Need& need : needs_) {
      for (const int caller : need.callers) needed_by[caller].push_back(&need);
      if (need.callers.empty()) release_waiters(need);
    }
    while (!released.empty()) {
      const int rank = released.back();
      released.pop_back();
      for (Need* need : needed_by[rank]) {
        if (need->spare == 0) {
          release_waiters(*need);
        } else {
          --need->spare;
        }
      }
    }
  }

  const WaitGraph& graph_;
  std::vector<Need> needs_;
  // By rank.
  std::vector<bool> is_stuck_;
  std::vector<std::vector<size_t>> needs_of_;
};

}  // namespace

std::optional<Deadlock> find_standstill(const WaitGraph& graph) {
  const auto is_still = [](const Wait& wait) {
    return wait.state == watch_blocked && is_libxruns(wait);
  };
  if (std::ranges::none_of(graph.calls.waits, is_still)) return std::nullopt;
  std::vector<WaitLink> cycle = StandstillSearch(graph).cycle();
  if (cycle.empty()) return std::nullopt;
  return describe_cycle(graph, std::move(cycle));
}

}  // namespace xrun
