#include "rendezvous/status/call_summary.hpp"

#include <algorithm>
#include <iterator>

#include "rendezvous/protocol/frame.hpp"

namespace xrun {
namespace {

// Beyond these, some faults are found later and some culprits come without their exception.
constexpr size_t most_counted_peers = 1 << 16;
constexpr size_t most_exceptions = 64;

template <typename T>
void append(std::vector<T>& list, std::vector<T>& more) {
  std::ranges::move(more, std::back_inserter(list));
}

// Sorts the entries, and makes one of those with equal keys.
template <typename T, typename KeyOf, typename Absorb>
void fold(std::vector<T>& entries, KeyOf key_of, Absorb absorb) {
  std::ranges::stable_sort(entries, {}, key_of);
  std::vector<T> folded;
  for (T& entry : entries) {
    if (folded.empty() || key_of(folded.back()) != key_of(entry)) {
      folded.push_back(std::move(entry));
      continue;
    }
    folded.back().ranks.add(entry.ranks);
    absorb(folded.back(), entry);
  }
  entries = std::move(folded);
}

void fold_traffic(std::vector<Traffic>& traffic) {
  const auto key_of = [](const Traffic& each) {
    return std::tuple(std::string_view(each.library), each.world, each.last_world,
                      each.peers.empty() ? watch_nobody : each.ranks.front());
  };
  fold(traffic, key_of, [](auto&, auto&) {});
  size_t peers = 0;
  const auto excess = std::ranges::find_if(traffic, [&](const Traffic& each) {
    return (peers += each.peers.size()) > most_counted_peers;
  });
  traffic.erase(excess, traffic.end());
}

}  // namespace

CallSummary merge(std::vector<CallSummary> parts) {
  CallSummary all;
  for (CallSummary& part : parts) {
    all.nodes.add(part.nodes);
    append(all.cohorts, part.cohorts);
    append(all.waits, part.waits);
    append(all.traffic, part.traffic);
    append(all.exceptions, part.exceptions);
    all.cut_off.add(part.cut_off);
    all.stopped.add(part.stopped);
    all.busy.add(part.busy);
    all.pace.ranks += part.pace.ranks;
    all.pace.total_waited_for_all += part.pace.total_waited_for_all;
    all.pace.total_spread += part.pace.total_spread;
    append(all.pace.least_waiting, part.pace.least_waiting);
  }
  const auto own_key = [](const auto& entry) { return entry.key(); };
  fold(all.cohorts, own_key, [](auto&, auto&) {});
  fold(all.waits, own_key, [](Wait& wait, const Wait& other) {
    wait.shortest = std::min(wait.shortest, other.shortest);
    wait.longest = std::max(wait.longest, other.longest);
    wait.neighbours.add(other.neighbours);
  });
  fold_traffic(all.traffic);
  fold(
      all.exceptions, [](const Exception& each) { return std::string_view(each.text); },
      [](auto&, auto&) {});
  all.exceptions.resize(std::min(all.exceptions.size(), most_exceptions));
  std::vector<Pace::Rank>& least = all.pace.least_waiting;
  std::ranges::stable_sort(least, {}, &Pace::Rank::waited);
  least.resize(std::min(least.size(), Pace::most_ranks));
  return all;
}

void check_summary(const CallSummary& summary, int nodes, int ranks) {
  const auto require = [](bool holds) {
    if (!holds) throw ProtocolError("a summary of calls names a rank or node beyond the job");
  };
  const auto check_one = [&](int rank) { require(rank >= 0 && rank < ranks); };
  const auto check_some = [&](const RankSet& some) {
    require(!some.empty() && some.is_within(ranks));
  };
  require(summary.nodes.is_within(nodes) && summary.cut_off.is_within(ranks) &&
          summary.stopped.is_within(ranks) && summary.busy.is_within(ranks));
  for (const Cohort& cohort : summary.cohorts) check_some(cohort.ranks);
  for (const Traffic& traffic : summary.traffic) check_some(traffic.ranks);
  for (const Exception& exception : summary.exceptions) check_some(exception.ranks);
  for (const Pace::Rank& each : summary.pace.least_waiting) check_one(each.rank);
  for (const Wait& wait : summary.waits) {
    check_some(wait.ranks);
    require(wait.neighbours.is_within(ranks) && wait.call.root < ranks);
    std::ranges::for_each(wait.sources, check_one);
  }
}

}  // namespace xrun
