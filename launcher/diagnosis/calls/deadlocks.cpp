#include "launcher/diagnosis/calls/deadlocks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "rendezvous/status/status_messages.hpp"

namespace xrun {
namespace {

constexpr size_t most_deadlocked_told = 8;

class CycleSearch {
 public:
  explicit CycleSearch(const WaitGraph& graph) : graph_(graph), marks_(graph.plan.ranks.size()) {}

  // Depth first, without recursion, since a cycle may take in the whole job.
  std::vector<int> from(int start) {
    if (marks_[start] != Mark::unseen) return {};
    enter(start);
    while (!path_.empty()) {
      std::vector<int>& untried = path_.back().untried;
      if (untried.empty()) {
        marks_[path_.back().rank] = Mark::done;
        path_.pop_back();
        continue;
      }
      const int next = untried.back();
      untried.pop_back();
      if (marks_[next] == Mark::on_path) return path_from(next);
      if (marks_[next] == Mark::unseen) enter(next);
    }
    return {};
  }

 private:
  enum class Mark : uint8_t { unseen, on_path, done };
  struct Step {
    int rank;
    std::vector<int> untried;
  };

  void enter(int rank) {
    marks_[rank] = Mark::on_path;
    path_.push_back({rank, needed_by(rank)});
  }

  std::vector<int> path_from(int rank) const {
    std::vector<int> ranks;
    for (auto step = std::ranges::find(path_, rank, &Step::rank); step != path_.end(); ++step)
      ranks.push_back(step->rank);
    return ranks;
  }

  // Those without whose next call the rank surely cannot go on.
  std::vector<int> needed_by(int rank) {
    const Wait* const wait = graph_.wait_of(rank);
    if (wait == nullptr || wait->state != watch_blocked || wait->shortest < wait_age::to_prove ||
        !wait->group) {
      return {};
    }
    const GroupId& group = *wait->group;
    const auto [reliability, is_new] = is_reliable_.try_emplace(group);
    if (is_new) reliability->second = graph_.is_reliable(group);
    if (!reliability->second) return {};
    if (wait->call.pattern == watch_all) {
      // All ranks in one collective need the same, so the first stands for the rest.
      const int first = first_in_.try_emplace(wait, rank).first->second;
      if (first == rank || marks_[first] == Mark::on_path)
        return graph_.behind(group, wait->call.sequence).list();
      return {};
    }
    std::vector<int> needed = wait->sources;
    std::erase_if(needed,
                  [&](int source) { return graph_.has_received_all(rank, source, group) != true; });
    return needed;
  }

  const WaitGraph& graph_;
  std::vector<Mark> marks_;
  std::vector<Step> path_;
  std::map<const Wait*, int> first_in_;
  std::map<GroupId, bool> is_reliable_;
};

// What the awaited rank has done instead, if that is known.
std::string explain_link(const WaitGraph& graph, const WaitLink& link, int awaited) {
  const GroupId& group = *link.wait->group;
  if (graph.strangers_to(group).contains(awaited)) return graph.describe_stranger(group, awaited);
  const auto traffic = graph.traffic_of(link.rank, awaited, group);
  if (link.wait->call.pattern != watch_receive || !traffic || traffic->unwanted_tag < 0) return "";
  return fmt::format("has sent rank {} a message with tag {}", link.rank, traffic->unwanted_tag);
}

}  // namespace

Deadlock describe_cycle(const WaitGraph& graph, std::vector<WaitLink> cycle) {
  // A rank that is alone in its call is the likelier culprit, and comes first.
  std::ranges::rotate(cycle, std::ranges::min_element(cycle, {}, [](const WaitLink& link) {
                        return std::pair(link.wait->ranks.size(), link.rank);
                      }));
  Deadlock deadlock;
  for (const WaitLink& link : cycle) deadlock.ranks.push_back(link.rank);
  deadlock.text = "ranks wait for each other: " + graph.plan.name_ranks({cycle.front().rank});
  std::string explanation;
  for (size_t i = 0; i < std::min(cycle.size(), most_deadlocked_told); ++i) {
    const int awaited = cycle[(i + 1) % cycle.size()].rank;
    deadlock.text += fmt::format("{} waits in {} for {}", i == 0 ? "" : ", which",
                                 graph.name_call_beside(*cycle[i].wait, *cycle.front().wait),
                                 graph.plan.name_ranks({awaited}));
    const std::string deed = explain_link(graph, cycle[i], awaited);
    if (explanation.empty() && !deed.empty())
      explanation = fmt::format("; rank {} {}", awaited, deed);
  }
  if (cycle.size() > most_deadlocked_told)
    deadlock.text += fmt::format(", and so on round a cycle of {} ranks", cycle.size());
  deadlock.text += explanation;
  return deadlock;
}

std::optional<Deadlock> find_deadlock(const WaitGraph& graph) {
  CycleSearch search(graph);
  std::vector<int> starts;
  for (const Wait& wait : graph.calls.waits) {
    const std::vector<int> ranks =
        wait.sources.empty() ? std::vector{wait.ranks.front()} : wait.ranks.list();
    starts.insert(starts.end(), ranks.begin(), ranks.end());
  }
  for (const int start : starts) {
    std::vector<WaitLink> cycle;
    for (const int rank : search.from(start)) cycle.push_back({rank, graph.wait_of(rank)});
    if (!cycle.empty()) return describe_cycle(graph, std::move(cycle));
  }
  return std::nullopt;
}

}  // namespace xrun
