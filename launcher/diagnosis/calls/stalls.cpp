#include "launcher/diagnosis/calls/stalls.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr size_t most_links_told = 8;

bool waits_for_others(const WaitGraph& graph, int rank) {
  const Wait* const wait = graph.wait_of(rank);
  return wait != nullptr && !graph.awaited_by(*wait).empty();
}

// What the rank has done in the group in which it is awaited.
std::string describe_past(const WaitGraph& graph, const Wait& wait, int rank) {
  const std::string stopped = graph.calls.stopped.contains(rank) ? "is stopped and " : "";
  const Cohort* const cohort = wait.group ? graph.cohort_of(*wait.group, rank) : nullptr;
  if (wait.group && graph.strangers_to(*wait.group).contains(rank))
    return stopped + graph.describe_stranger(*wait.group, rank);
  if (cohort != nullptr && cohort->has_left && wait.group->checks_itself())
    return stopped + "has finalized that communicator";
  if (cohort == nullptr || !wait.call.is_collective()) return stopped + "is in no call";
  if (cohort->calls.empty()) return stopped + "has made no call";
  const size_t most_told = wait.group->checks_itself() ? CallLog::recent_calls : 1;
  std::vector<std::string> calls;
  for (const Call& call : std::span(cohort->calls).last(std::min(cohort->calls.size(), most_told)))
    calls.push_back(fmt::format("#{} {}", call.sequence, describe(call)));
  return stopped + "last called " + join(calls, ", ");
}

StallExplanation blame(const WaitGraph& graph, const Wait& wait, std::vector<int> culprits,
                       std::string detail) {
  const bool is_join = wait.call.pattern == watch_join;
  WaitReport report{graph.plan.name_ranks(culprits),
                    is_join ? WaitReport::Until::it_calls : WaitReport::Until::it_finishes,
                    graph.name_call(wait), std::move(detail)};
  return {std::move(culprits), std::move(report),
          is_join || (wait.call.is_collective() && wait.call.sequence == 0)};
}

StallExplanation blame(const WaitGraph& graph, const Wait& wait, const RankSet& culprits) {
  const std::string first = culprits.size() == 1 ? "it" : fmt::format("rank {}", culprits.front());
  const Wait* const own = graph.wait_of(culprits.front());
  const std::string doing = own != nullptr ? "is in " + graph.name_call(*own)
                                           : describe_past(graph, wait, culprits.front());
  StallExplanation explanation =
      blame(graph, wait, culprits.list(),
            wait.call.pattern == watch_join ? "" : fmt::format("{} {}", first, doing));
  explanation.culprits_are_busy = culprits.without(graph.calls.busy).empty();
  return explanation;
}

// For when all who are awaited wait themselves, so that any path leads round in a circle.
StallExplanation blame_cycle(const WaitGraph& graph, const Wait& start) {
  std::vector<int> path;
  std::map<int, size_t> place;
  for (const Wait* wait = &start;; wait = graph.wait_of(path.back())) {
    const RankSet& awaited = graph.awaited_by(*wait);
    const RankSet nearest = awaited.within(wait->neighbours);
    path.push_back(nearest.empty() ? awaited.front() : nearest.front());
    if (!place.emplace(path.back(), path.size() - 1).second) break;
  }
  const size_t first = place.at(path.back());
  path.pop_back();
  const std::span<int> cycle = std::span(path).subspan(first);
  // A rank whose program runs on beside its wait is the one that could break the circle.
  std::ranges::rotate(cycle, std::ranges::max_element(
                                 cycle, {}, [&](int rank) { return graph.wait_of(rank)->waiter; }));
  const Wait& closing = *graph.wait_of(cycle.back());
  const bool is_in_background = graph.wait_of(cycle[0])->waiter == Waiter::background;
  std::string detail = "it ";
  if (closing.call.is_collective() || is_in_background ||
      (closing.group && graph.strangers_to(*closing.group).contains(cycle[0]))) {
    detail += describe_past(graph, closing, cycle[0]) + ", and ";
  }
  if (is_in_background) detail += "in the background ";
  for (size_t i = 0; i < cycle.size() && i < most_links_told; ++i) {
    const Wait& wait = *graph.wait_of(cycle[i]);
    detail += fmt::format("{}waits for {} in {}", i == 0 ? "" : ", which ",
                          graph.plan.name_ranks({cycle[(i + 1) % cycle.size()]}),
                          graph.name_call_beside(wait, closing));
  }
  return blame(graph, closing, {cycle[0]}, detail);
}

}  // namespace

std::optional<StallExplanation> explain_stall(const WaitGraph& graph,
                                              const std::function<bool(const Wait&)>& is_wanted) {
  std::vector<const Wait*> reached;
  for (const Wait& wait : graph.calls.waits) {
    if (wait.state != watch_failed && is_wanted(wait) &&
        !wait.ranks.without(graph.calls.stopped).empty()) {
      reached.push_back(&wait);
    }
  }
  if (reached.empty()) return std::nullopt;
  std::ranges::stable_sort(reached, {}, [](const Wait* wait) { return -wait->ranks.size(); });
  std::set<const Wait*> seen(reached.begin(), reached.end());

  // Best is a wait for ranks that are stuck, and for no others.
  struct Lead {
    const Wait* wait;
    RankSet culprits;
    std::pair<bool, bool> doubts;
  };
  std::optional<Lead> best;
  for (size_t i = 0; i < reached.size(); ++i) {
    const RankSet& awaited = graph.awaited_by(*reached[i]);
    RankSet culprits;
    for (const int rank : awaited.list()) {
      if (!waits_for_others(graph, rank)) {
        culprits.add(rank);
      } else if (seen.insert(graph.wait_of(rank)).second) {
        reached.push_back(graph.wait_of(rank));
      }
    }
    if (culprits.empty()) continue;
    const RankSet stuck = culprits.without(graph.calls.busy);
    const Lead lead{
        reached[i], stuck.empty() ? culprits : stuck, {stuck.empty(), culprits != awaited}};
    if (!best || lead.doubts < best->doubts) best = lead;
  }
  // Ranks that wait for a silent host seem to wait for nobody.
  const std::vector<int> silent = graph.silent_nodes();
  if (best && (silent.empty() || graph.wait_of(best->culprits.front()) == nullptr))
    return blame(graph, *best->wait, best->culprits);
  if (!silent.empty()) {
    const std::span<const int> ranks = graph.plan.ranks.ranks_on(silent.front());
    const Wait& wait = best ? *graph.wait_of(best->culprits.front()) : *reached.front();
    return blame(graph, wait, {ranks.begin(), ranks.end()}, "that host does not answer");
  }
  for (const Wait* wait : reached) {
    if (!graph.awaited_by(*wait).empty()) return blame_cycle(graph, *wait);
  }
  return std::nullopt;
}

std::vector<int> without_victims(std::vector<int> late, const WaitGraph& graph) {
  const auto is_victim = [&](int rank) { return graph.wait_of(rank) != nullptr; };
  if (!std::ranges::all_of(late, is_victim)) std::erase_if(late, is_victim);
  return late;
}

}  // namespace xrun
