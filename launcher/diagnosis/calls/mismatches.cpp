#include "launcher/diagnosis/calls/mismatches.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text/text.hpp"
#include "rendezvous/status/status_messages.hpp"

namespace xrun {
namespace {

constexpr size_t most_minorities_told = 3;

struct Side {
  const Call* call = nullptr;
  RankSet ranks;
};

// Leaves out the counts that may differ, which would make a side of each rank.
Call essence_of(Call call) {
  call.count = WATCH_UNKNOWN;
  if (!call.type_must_agree) call.type.clear();
  return call;
}

// The minorities, smallest first, and then the majority. Empty if all agree.
std::vector<Side> find_sides(const std::map<Call, Side>& by_essence) {
  std::vector<Side> sides;
  sides.reserve(by_essence.size());
  for (const auto& [essence, side] : by_essence) sides.push_back(side);
  // Of two that are equal, rank 0's counts as the larger.
  std::ranges::sort(sides, {}, [](const Side& side) {
    return std::pair(side.ranks.size(), -side.ranks.front());
  });
  // The largest may be one that agrees with anything, such as a call with a derived type.
  for (; !sides.empty(); sides.pop_back()) {
    std::vector<Side> opposed;
    std::ranges::copy_if(sides, std::back_inserter(opposed), [&](const Side& side) {
      return disagree(*side.call, *sides.back().call);
    });
    if (opposed.empty()) continue;
    opposed.push_back(sides.back());
    return opposed;
  }
  return {};
}

// While any member runs, it may yet make the call that sets the others free.
bool ranks_hang_over(const WaitGraph& graph, const MismatchExplanation& mismatch,
                     const std::vector<Side>& sides) {
  const Call& odd = *sides.front().call;
  const Call& usual = *sides.back().call;
  const bool mixes_up_messages =
      disagree_on_route(odd, usual) || (odd.pattern == watch_all && odd.bytes != usual.bytes);
  RankSet running = graph.members_of(mismatch.group).without(graph.left(mismatch.group));
  bool is_awaited = false;
  for (const Wait& wait : graph.calls.waits) {
    if (is_libxruns(wait) || wait.state == watch_failed || wait.shortest < wait_age::to_prove)
      continue;
    running = running.without(wait.ranks);
    is_awaited = is_awaited || (wait.group == mismatch.group &&
                                (mixes_up_messages || wait.call.sequence == mismatch.sequence));
  }
  return is_awaited && running.empty();
}

std::string describe_sides(const WaitGraph& graph, const std::vector<Side>& sides) {
  const auto tell = [&](const Side& side) {
    return fmt::format("{} {} {}", graph.name_ranks(side.ranks),
                       side.ranks.size() == 1 ? "calls" : "call",
                       describe_beside(*side.call, *sides.back().call));
  };
  std::vector<std::string> minorities;
  for (size_t i = 0; i + 1 < sides.size() && i < most_minorities_told; ++i)
    minorities.push_back(tell(sides[i]));
  if (sides.size() > most_minorities_told + 1) minorities.emplace_back("others differ too,");
  return fmt::format("{} but {}", join(minorities, ", "), tell(sides.back()));
}

}  // namespace

std::optional<MismatchExplanation> explain_mismatch(const WaitGraph& graph, const GroupId& group) {
  if (graph.cohorts_of(group).size() < 2) return std::nullopt;
  std::map<uint64_t, std::map<Call, Side>> by_sequence;
  for (const Cohort& cohort : graph.cohorts_of(group)) {
    for (const Call& call : cohort.calls) {
      Side& side = by_sequence[call.sequence][essence_of(call)];
      if (side.call == nullptr) side.call = &call;
      side.ranks.add(cohort.ranks);
    }
  }
  for (const auto& [sequence, by_essence] : by_sequence) {
    const std::vector<Side> sides = find_sides(by_essence);
    if (sides.empty()) continue;
    const RankSet behind = graph.behind(group, sequence);
    MismatchExplanation mismatch{
        .group = group,
        .sequence = sequence,
        .culprits = sides.front().ranks.list(),
        .text = fmt::format("ranks disagree on call {}{}: {}", sequence, graph.name_group(group),
                            describe_sides(graph, sides)),
        .all_have_arrived = behind.empty()};
    if (!behind.empty())
      mismatch.text += fmt::format("; {} had not reached it", graph.name_ranks(behind));
    mismatch.is_fatal = ranks_hang_over(graph, mismatch, sides);
    return mismatch;
  }
  return std::nullopt;
}

std::vector<MismatchExplanation> find_mismatches(const WaitGraph& graph) {
  constexpr size_t enough = 16;
  std::vector<MismatchExplanation> found;
  const std::vector<Cohort>& cohorts = graph.calls.cohorts;
  for (size_t i = 0; i < cohorts.size() && found.size() < enough; ++i) {
    const GroupId& group = cohorts[i].group;
    if ((i > 0 && cohorts[i - 1].group == group) || !graph.is_reliable(group)) continue;
    if (auto mismatch = explain_mismatch(graph, group)) found.push_back(std::move(*mismatch));
  }
  return found;
}

}  // namespace xrun
