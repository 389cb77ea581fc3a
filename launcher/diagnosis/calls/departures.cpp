#include "launcher/diagnosis/calls/departures.hpp"

#include <algorithm>

#include "rendezvous/status/status_messages.hpp"

namespace xrun {
namespace {

RankSet raising_ranks(const CallSummary& calls) {
  RankSet ranks;
  for (const Exception& exception : calls.exceptions) ranks.add(exception.ranks);
  return ranks;
}

// A message may still be on its way from a rank that has left, and so may its acknowledgement.
RankSet departed_peers(const WaitGraph& graph, const Wait& wait, const RankSet& left) {
  const GroupId& group = *wait.group;
  const auto has_nothing_for = [&](int sender) {
    return left.contains(sender) && std::ranges::any_of(wait.ranks.list(), [&](int receiver) {
             return graph.has_received_all(receiver, sender, group) == true;
           });
  };
  RankSet departed;
  for (const int source : wait.sources) {
    if (has_nothing_for(source)) departed.add(source);
  }
  const Call& call = wait.call;
  if (call.pattern == watch_send && wait.longest >= wait_age::to_prove && left.contains(call.root))
    departed.add(call.root);
  const bool is_alone = left.size() + 1 == graph.cohorts_of(group).front().group_size;
  if (call.root == watch_anybody && wait.state == watch_blocked && is_alone &&
      std::ranges::all_of(left.list(), has_nothing_for)) {
    return left;
  }
  return departed;
}

Departure departure_from(const WaitGraph& graph, const GroupId& group, const Call& call,
                         const RankSet& departed, const RankSet& waiting) {
  const bool were_most = 2 * departed.size() > graph.cohorts_of(group).front().group_size;
  const RankSet raising = departed.within(raising_ranks(graph.calls));
  return {raising.empty() ? departed : raising, waiting, graph.name_call(group, call),
          were_most && raising.empty() && call.pattern != watch_join, group.library};
}

// Those that left a group short of a call that `rank` has made, or while it talked to them.
std::vector<Departure> departures_seen_by(const WaitGraph& graph, int rank) {
  std::vector<Departure> found;
  for (const Cohort& own : graph.calls.cohorts) {
    if (!own.ranks.contains(rank) || !graph.is_reliable(own.group)) continue;
    const RankSet missing = graph.behind(own.group, own.issued).within(graph.left(own.group));
    if (missing.empty()) continue;
    // Those that a failed call drove out are behind too, but less so.
    const RankSet first = missing.without(graph.calls.cut_off);
    const RankSet& departed = first.empty() ? missing : first;
    const uint64_t missed = graph.cohort_of(own.group, departed.front())->issued + 1;
    const auto call = std::ranges::find(own.calls, missed, &Call::sequence);
    found.push_back(departure_from(graph, own.group,
                                   call != own.calls.end() ? *call : Call{.sequence = missed},
                                   departed, {rank}));
  }
  for (const Wait& wait : graph.calls.waits) {
    if (!wait.ranks.contains(rank) || !wait.group || wait.call.is_collective()) continue;
    if (graph.left(*wait.group).contains(wait.call.root) && wait.call.root != rank)
      found.push_back({{wait.call.root}, {rank}, graph.name_call(wait)});
  }
  return found;
}

}  // namespace

std::optional<std::string> exception_of(const CallSummary& calls, int rank) {
  for (const Exception& exception : calls.exceptions) {
    if (exception.ranks.contains(rank)) return exception.text;
  }
  return std::nullopt;
}

std::optional<Departure> find_departure(const WaitGraph& graph, const RankSet& ended) {
  for (const Wait& wait : graph.calls.waits) {
    if (wait.state == watch_failed || wait.longest < wait_age::to_look || !wait.group) continue;
    const GroupId& group = *wait.group;
    if (graph.cohorts_of(group).empty() || !graph.is_reliable(group)) continue;
    const RankSet left = graph.left(group);
    RankSet departed;
    if (wait.call.pattern == watch_join) {
      departed = ended.without(graph.members_of(group));
    } else if (wait.call.is_collective()) {
      departed = graph.behind(group, wait.call.sequence).within(left);
    } else if (!left.empty()) {
      // Messages still complete on a communicator that has merely been freed.
      departed = departed_peers(graph, wait, left.within(graph.departed()));
    }
    // One that a failed call drove out is about to fail, which leads to the real culprit.
    departed = departed.without(graph.calls.cut_off.without(ended));
    if (!departed.empty()) return departure_from(graph, group, wait.call, departed, wait.ranks);
  }
  return std::nullopt;
}

std::optional<Departure> trace_failure(const WaitGraph& graph, int rank, const RankSet& crashed) {
  constexpr size_t most_victims_followed = 64;
  const RankSet& cut_off = graph.calls.cut_off;
  const RankSet raising = raising_ranks(graph.calls);
  if (raising.contains(rank)) return std::nullopt;
  std::vector<int> victims = {rank};
  for (size_t i = 0; i < victims.size() && i < most_victims_followed; ++i) {
    for (const Departure& departure : departures_seen_by(graph, victims[i])) {
      const int departed = departure.departed.front();
      // A program may catch the failed call's exception, and then it is not known to be cut off.
      if (raising.contains(departed)) return departure;
      if (!cut_off.contains(departed) && cut_off.contains(rank)) return departure;
      if (std::ranges::count(victims, departed) == 0) victims.push_back(departed);
    }
  }
  if (!cut_off.contains(rank)) return std::nullopt;
  // The culprit may have failed within the very call, or in a group that it shares with nobody
  // here.
  const RankSet suspects = raising.empty() ? crashed.without(cut_off) : raising;
  if (suspects.empty()) return std::nullopt;
  return Departure{{suspects.front()}, {rank}};
}

}  // namespace xrun
