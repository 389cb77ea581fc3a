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
  std::map<Waiter, std::vector<const Wait*>> by_waiter;
  for (const Wait& wait : calls.waits) {
    if (wait.state == watch_failed || wait.ranks.without(calls.stopped).empty()) continue;
    by_waiter[wait.waiter].push_back(&wait);
    if (!wait.group) continue;
    if (!wait.neighbours.empty()) neighbours_[*wait.group].add(wait.neighbours);
    if (!wait.call.is_collective()) continue;
    const Wait*& earliest = earliest_collective_[*wait.group];
    if (earliest == nullptr || wait.call.sequence < earliest->call.sequence) earliest = &wait;
  }
  for (const auto& [waiter, waits] : by_waiter) index_ranks(waits);
  std::ranges::sort(waits_by_rank_);
}

// Adds those ranks that have no wait yet.
void WaitGraph::index_ranks(const std::vector<const Wait*>& waits) {
  std::vector<std::pair<RankSet::Range, const Wait*>> entries;
  for (const Wait* wait : waits) {
    const RankSet ranks = wait->ranks.without(calls.stopped).without(waiting_);
    for (const RankSet::Range& range : ranks.ranges()) entries.emplace_back(range, wait);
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
  waiting_.add(RankSet::from(std::move(ranges)));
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

RankSet WaitGraph::strangers_to(const GroupId& group) const {
  const auto awaited = neighbours_.find(group);
  if (awaited == neighbours_.end() || group == group.whole() || cohorts_of(group).empty())
    return {};
  return awaited->second.without(members_of(group)).within(answered_);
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
  if (!call.is_collective()) {
    const RankSet absent = guess_awaited(members);
    // The others may wait too, for this rank or for a third.
    const bool all_wait = group.checks_itself() && members.without(waiting_).empty();
    return all_wait ? members.without(wait.ranks) : absent;
  }
  // Some ranks may have got through the call that is stuck, and wait in the next.
  if (const auto earliest = earliest_collective_.find(group);
      earliest != earliest_collective_.end() && earliest->second->call.sequence < call.sequence) {
    return earliest->second->ranks.without(calls.stopped);
  }
  RankSet awaited = behind(group, call.sequence);
  awaited.add(members.within(calls.stopped));
  awaited.add(strangers_to(group));
  if (!awaited.empty() || answered_.size() < plan.ranks.size()) return awaited;
  if (!group.checks_itself() && !members.empty() &&
      members.size() < cohorts_of(group).front().group_size)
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
  const uint64_t number = group.checks_itself() ? group.number : 0;
  const auto found = std::ranges::find_if(newest->peers, [&](const Traffic::Peer& each) {
    return each.peer == peer && each.group == number;
  });
  return found == newest->peers.end() ? Traffic::Peer{number, peer} : *found;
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
  if (group.checks_itself()) return " in the group of " + cohorts.front().group_name;
  std::string name = " on " + cohorts.front().group_name;
  if (cohorts.front().group_size == plan.ranks.size()) return name;
  return fmt::format("{} ({})", name,
                     xrun::name_ranks(members_of(group).list(), {}, longest_member_list));
}

// Ranks that pass different lists to xrun_subset make different groups, each short of members.
std::string WaitGraph::describe_stranger(const GroupId& group, int rank) const {
  const Cohort* const whole = cohort_of(group.whole(), rank);
  if (whole == nullptr) return "has no record of that group";
  std::string text = whole->is_incomplete ? "has not made that group, or has finalized it"
                                          : "has not made that group";
  const Cohort& wanted = cohorts_of(group).front();
  for (const Cohort& own : calls.cohorts) {
    if (own.group.whole() != group.whole() || own.has_left || !own.ranks.contains(rank)) continue;
    const bool has_same_ranks = own.group_name == wanted.group_name;
    if (own.group == own.group.whole() || members_of(own.group).size() == own.group_size) continue;
    text += ", but has made one of " + own.group_name;
    if (!has_same_ranks || own.order == wanted.order) return text;
    return own.order.empty() ? text + " in ascending order instead of " + wanted.order
                             : text + " in the order " + own.order;
  }
  return text;
}

std::string WaitGraph::name_call(const std::optional<GroupId>& group, const Call& call) const {
  return activity_of(call) + (group && call.pattern != watch_join ? name_group(*group) : "");
}

std::string WaitGraph::name_call_beside(const Wait& wait, const Wait& other) const {
  const bool reads_alike = is_libxruns(wait) && other.group && wait.group != other.group &&
                           name_group(*wait.group) == name_group(*other.group);
  return (reads_alike ? "another communicator's " : "") + name_call(wait);
}

}  // namespace xrun
