#include "launcher/diagnosis/calls/wait_graph.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "rendezvous/protocol/wait_report.hpp"

namespace xrun {
namespace {

constexpr size_t longest_member_list = 40;

template <typename Predicate>
RankSet ranks_where(std::span<const Cohort> cohorts, Predicate holds) {
  std::vector<RankSet::Range> ranges;
  for (const Cohort& cohort : cohorts) {
    if (std::invoke(holds, cohort))
      std::ranges::copy(cohort.ranks.ranges(), std::back_inserter(ranges));
  }
  return RankSet::from(std::move(ranges));
}

}  // namespace

WaitGraph::WaitGraph(const Plan& job_plan, const CallSummary& job_calls)
    : plan(job_plan), calls(job_calls) {
  std::vector<RankSet::Range> silent;
  for (const int node : silent_nodes()) {
    for (const int rank : plan.ranks.ranks_on(node)) silent.push_back({rank, rank});
  }
  answered_ = RankSet::all(plan.ranks.size()).without(RankSet::from(std::move(silent)));
  index_waits();
  for (const Traffic& each : calls.traffic)
    traffic_.emplace(each.ranks.size() == 1 ? each.ranks.front() : watch_nobody, &each);
}

void WaitGraph::index_waits() {
  std::vector<std::pair<RankSet::Range, const Wait*>> entries;
  for (const Wait& wait : calls.waits) {
    const RankSet ranks = wait.ranks.without(calls.stopped);
    if (wait.state == watch_failed || ranks.empty()) continue;
    for (const RankSet::Range& range : ranks.ranges()) entries.emplace_back(range, &wait);
    if (!wait.group || !wait.call.is_collective()) continue;
    const Wait*& earliest = earliest_collective_[*wait.group];
    if (earliest == nullptr || wait.call.sequence < earliest->call.sequence) earliest = &wait;
  }
  std::ranges::sort(entries);
  std::vector<RankSet::Range> ranges;
  // A rank may wait in two libraries at once, and either will do.
  for (auto [range, wait] : entries) {
    if (!ranges.empty()) range.first = std::max(range.first, ranges.back().last + 1);
    if (range.first > range.last) continue;
    waits_by_rank_.emplace_back(range, wait);
    ranges.push_back(range);
  }
  waiting_ = RankSet::from(std::move(ranges));
}

const Wait* WaitGraph::wait_of(int rank) const {
  const auto found = std::ranges::partition_point(
      waits_by_rank_, [&](const auto& entry) { return entry.first.last < rank; });
  return found != waits_by_rank_.end() && found->first.first <= rank ? found->second : nullptr;
}

std::vector<int> WaitGraph::silent_nodes() const {
  return RankSet::all(plan.ranks.nodes()).without(calls.nodes).list();
}

std::span<const Cohort> WaitGraph::cohorts_of(const GroupId& group) const {
  const auto found = std::ranges::equal_range(calls.cohorts, group, {}, &Cohort::group);
  return {found.begin(), found.end()};
}

const Cohort* WaitGraph::cohort_of(const GroupId& group, int rank) const {
  for (const Cohort& cohort : cohorts_of(group)) {
    if (cohort.ranks.contains(rank)) return &cohort;
  }
  return nullptr;
}

RankSet WaitGraph::members_of(const GroupId& group) const {
  return ranks_where(cohorts_of(group), [](const Cohort&) { return true; });
}

RankSet WaitGraph::left(const GroupId& group) const {
  return ranks_where(cohorts_of(group), &Cohort::has_left);
}

const RankSet& WaitGraph::departed() const {
  if (!departed_) {
    departed_ = ranks_where(calls.cohorts, &Cohort::has_left)
                    .without(ranks_where(calls.cohorts, std::not_fn(&Cohort::has_left)));
  }
  return *departed_;
}

RankSet WaitGraph::behind(const GroupId& group, uint64_t sequence) const {
  return ranks_where(cohorts_of(group), [&](const Cohort& each) { return each.issued < sequence; });
}

bool WaitGraph::is_reliable(const GroupId& group) const {
  return !group.checks_itself() && std::ranges::none_of(cohorts_of(group), &Cohort::is_incomplete);
}

const RankSet& WaitGraph::awaited_by(const Wait& wait) const {
  const auto [entry, is_new] = awaited_.try_emplace(&wait);
  if (is_new) entry->second = find_awaited(wait);
  return entry->second;
}

RankSet WaitGraph::find_awaited(const Wait& wait) const {
  RankSet named;
  // Of several sources, some may have sent their message already.
  for (const int source : wait.sources) {
    if (!wait.group || has_received_all(wait.ranks.front(), source, *wait.group) != false)
      named.add(source);
  }
  const Call& call = wait.call;
  if (named.empty() && !call.is_collective() && call.root >= 0) named.add(call.root);
  if (!named.empty()) return named.within(answered_);
  if (!wait.group) return guess_awaited(answered_);

  const GroupId& group = *wait.group;
  const RankSet members = members_of(group);
  if (call.pattern == watch_join) return answered_.without(members.without(calls.stopped));
  if (!call.is_collective()) return guess_awaited(members);
  // Some ranks may have got through the call that is stuck, and wait in the next.
  if (const auto earliest = earliest_collective_.find(group);
      earliest != earliest_collective_.end() && earliest->second->call.sequence < call.sequence) {
    return earliest->second->ranks.without(calls.stopped);
  }
  RankSet awaited = behind(group, call.sequence);
  awaited.add(members.within(calls.stopped));
  if (!awaited.empty() || answered_.size() < plan.ranks.size()) return awaited;
  if (!members.empty() && members.size() < cohorts_of(group).front().group_size)
    return guess_awaited(answered_.without(members));
  return wait.neighbours.within(members).without(waiting_);
}

// A wait that names nobody is for those who do not wait themselves. Where most of the job is at
// work, as under a master that hands out tasks, it is for nobody in particular.
RankSet WaitGraph::guess_awaited(const RankSet& candidates) const {
  RankSet absent = candidates.without(waiting_);
  const RankSet running = absent.without(departed());
  if (running.empty()) return absent;
  return 2 * running.size() <= plan.ranks.size() ? running : RankSet();
}

std::optional<Traffic::Peer> WaitGraph::traffic_of(int rank, int peer, const GroupId& group) const {
  const Traffic* newest = nullptr;
  for (const int key : {rank, int{watch_nobody}}) {
    for (auto [entry, end] = traffic_.equal_range(key); entry != end; ++entry) {
      const Traffic& each = *entry->second;
      if (each.library != group.library || each.world > group.world) continue;
      if (each.ranks.contains(rank) && (newest == nullptr || newest->world < each.world))
        newest = &each;
    }
  }
  if (newest == nullptr || newest->last_world < group.world) return std::nullopt;
  const auto found = std::ranges::find(newest->peers, peer, &Traffic::Peer::rank);
  return found == newest->peers.end() ? Traffic::Peer{peer} : *found;
}

std::optional<bool> WaitGraph::has_received_all(int receiver, int sender,
                                                const GroupId& group) const {
  const auto incoming = traffic_of(receiver, sender, group);
  const auto outgoing = traffic_of(sender, receiver, group);
  if (!incoming || !outgoing) return std::nullopt;
  return incoming->received == outgoing->sent;
}

std::string WaitGraph::name_group(const GroupId& group) const {
  const std::span<const Cohort> cohorts = cohorts_of(group);
  if (cohorts.empty() || cohorts.front().group_name.empty()) return "";
  std::string name = " on " + cohorts.front().group_name;
  if (cohorts.front().group_size == plan.ranks.size()) return name;
  return fmt::format("{} ({})", name,
                     xrun::name_ranks(members_of(group).list(), {}, longest_member_list));
}

std::string WaitGraph::name_call(const std::optional<GroupId>& group, const Call& call) const {
  return activity_of(call) + (group && call.pattern != watch_join ? name_group(*group) : "");
}

}  // namespace xrun
