#include "launcher/diagnosis/explanations.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text/text.hpp"

namespace xrun {
namespace {

const CallHistory* history_of(const RankStatus& rank, int generation) {
  const auto found = std::ranges::find(rank.histories, generation, &CallHistory::generation);
  return found == rank.histories.end() ? nullptr : &*found;
}

std::string_view state_name(char state) {
  switch (state) {
    case 'R': return "running";
    case 'S': return "sleeping";
    case 'D': return "waiting for a disk or a driver";
    case 'T': return "stopped";
    case 't': return "stopped by a debugger";
    case 'Z': return "ending";
    default: return "in an unknown state";
  }
}

std::string describe_past(const Plan& plan, const RankStatus& rank, int generation) {
  if (rank.end) return rank.end->describe();
  std::string text(rank.is_stopped() ? "is stopped and " : "");
  const CallHistory* history = history_of(rank, generation);
  if (history == nullptr) return text + "is not using this communicator";
  std::vector<std::string> calls;
  calls.reserve(history->calls.size());
  for (const Signature& call : history->calls)
    calls.push_back(fmt::format("#{} {}", call.sequence, describe(call)));
  text += calls.empty() ? "has made no call" : "last called " + join(calls, ", ");
  for (const CallHistory& other : rank.histories) {
    if (other.generation == generation || !other.awaited) continue;
    if (*other.awaited < 0 || *other.awaited >= plan.ranks.size()) continue;
    text += fmt::format(", and waits for {} in another communicator's {}",
                        plan.name_ranks({*other.awaited}), activity_of(other.latest()));
  }
  return text;
}

template <typename Predicate>
std::vector<int> ranks_where(const RankStatuses& statuses, int generation, Predicate holds) {
  std::vector<int> ranks;
  for (const auto& [number, rank] : statuses.ranks) {
    const CallHistory* history = history_of(rank, generation);
    if (history != nullptr && holds(rank, *history)) ranks.push_back(number);
  }
  return ranks;
}

std::string calls_verb(const std::vector<int>& ranks) {
  return ranks.size() == 1 ? "calls" : "call";
}

}  // namespace

std::vector<int> without_victims(std::vector<int> late, const RankStatuses& statuses,
                                 int generation) {
  const std::vector<int> victims =
      ranks_where(statuses, generation, [](const RankStatus& rank, const CallHistory& history) {
        return history.awaited && !rank.is_stopped();
      });
  const auto is_victim = [&](int rank) { return std::ranges::binary_search(victims, rank); };
  if (!std::ranges::all_of(late, is_victim)) std::erase_if(late, is_victim);
  return late;
}

std::optional<int> busiest_generation(const RankStatuses& statuses) {
  std::map<int, int> waiting;
  for (const auto& [number, rank] : statuses.ranks) {
    for (const CallHistory& history : rank.histories) {
      if (history.awaited) ++waiting[history.generation];
    }
  }
  if (waiting.empty()) return std::nullopt;
  return std::ranges::max_element(waiting, {}, &std::pair<const int, int>::second)->first;
}

std::optional<StallExplanation> explain_stall(const Plan& plan, const RankStatuses& statuses,
                                              int generation) {
  // Some ranks may have got through the call that is stuck, and wait in the next.
  std::optional<Signature> stuck;
  for (const auto& [number, rank] : statuses.ranks) {
    const CallHistory* history = history_of(rank, generation);
    if (history == nullptr || !history->awaited || rank.is_stopped()) continue;
    if (!stuck || history->latest().sequence < stuck->sequence) stuck = history->latest();
  }
  if (!stuck) return std::nullopt;

  std::vector<int> culprits =
      ranks_where(statuses, generation, [&](const RankStatus& rank, const CallHistory& history) {
        return rank.is_stopped() || history.latest().sequence < stuck->sequence;
      });
  const auto blame_culprits = [&](std::string detail) {
    return StallExplanation{culprits,
                            {plan.name_ranks(culprits), WaitReport::Until::it_finishes,
                             activity_of(*stuck), std::move(detail)},
                            stuck->sequence == 0};
  };
  if (culprits.empty() && !statuses.silent_nodes.empty()) {
    const std::span<const int> ranks = plan.ranks.ranks_on(statuses.silent_nodes.front());
    culprits.assign(ranks.begin(), ranks.end());
    return blame_culprits("that host does not answer");
  }
  if (culprits.empty()) {
    // All have made the call, so it is one that is awaited but does not wait itself.
    std::vector<bool> is_awaited(plan.ranks.size());
    for (const auto& [number, rank] : statuses.ranks) {
      const CallHistory* history = history_of(rank, generation);
      const int awaited = history != nullptr ? history->awaited.value_or(-1) : -1;
      if (awaited >= 0 && awaited < plan.ranks.size()) is_awaited[awaited] = true;
    }
    culprits =
        ranks_where(statuses, generation, [&](const RankStatus& rank, const CallHistory& history) {
          return !history.awaited && is_awaited.at(rank.rank);
        });
  }
  if (culprits.empty()) return std::nullopt;
  return blame_culprits(
      fmt::format("{} {}", culprits.size() == 1 ? "it" : fmt::format("rank {}", culprits.front()),
                  describe_past(plan, statuses.ranks.at(culprits.front()), generation)));
}

// No rank gets past a call on which they disagree, so it is the latest that any has made.
std::optional<MismatchExplanation> explain_mismatch(const Plan& plan, const RankStatuses& statuses,
                                                    int generation) {
  uint64_t sequence = 0;
  std::map<std::string, std::vector<int>> by_call;
  for (const auto& [number, rank] : statuses.ranks) {
    const CallHistory* history = history_of(rank, generation);
    if (history == nullptr || history->latest().sequence < sequence) continue;
    if (std::exchange(sequence, history->latest().sequence) < history->latest().sequence)
      by_call.clear();
    by_call[describe(history->latest())].push_back(number);
  }
  if (by_call.size() < 2) return std::nullopt;

  // The smallest side first. Of two that are equal, rank 0's counts as the larger.
  std::vector<std::pair<std::string, std::vector<int>>> sides(by_call.begin(), by_call.end());
  std::ranges::sort(sides, [](const auto& a, const auto& b) {
    return a.second.size() != b.second.size() ? a.second.size() < b.second.size()
                                              : a.second > b.second;
  });
  const auto tell = [&](const auto& side) {
    return fmt::format("{} {} {}", plan.name_ranks(side.second), calls_verb(side.second),
                       side.first);
  };
  MismatchExplanation explanation;
  explanation.culprits = sides.front().second;
  std::vector<std::string> minorities;
  for (size_t i = 0; i + 1 < sides.size() && i < most_ranks_in_detail; ++i)
    minorities.push_back(tell(sides[i]));
  if (sides.size() > most_ranks_in_detail + 1) minorities.emplace_back("others differ too,");
  explanation.text = fmt::format("ranks disagree on call {}: {} but {}", sequence,
                                 join(minorities, ", "), tell(sides.back()));

  const std::vector<int> behind =
      ranks_where(statuses, generation, [&](const RankStatus&, const CallHistory& history) {
        return history.latest().sequence < sequence;
      });
  explanation.all_have_arrived = behind.empty();
  if (!behind.empty())
    explanation.text += fmt::format("; {} had not reached it", plan.name_ranks(behind));
  return explanation;
}

std::string describe_process(const RankStatus& rank) {
  if (rank.phase == RankPhase::starting) return "not started yet";
  const auto age = format_duration(std::chrono::round<std::chrono::seconds>(rank.silent_for));
  return fmt::format("pid {}, {}, {}", rank.pid,
                     rank.end ? rank.end->describe() : std::string(state_name(rank.state)),
                     rank.last_line.empty()
                         ? "no output"
                         : fmt::format("last output {} ago: {}", age, quote(rank.last_line)));
}

std::vector<std::string> detail_lines(const Plan& plan, const RankStatuses& statuses,
                                      const std::vector<int>& ranks) {
  std::vector<std::string> lines;
  for (const int number : std::span(ranks).first(std::min(ranks.size(), most_ranks_in_detail))) {
    const auto found = statuses.ranks.find(number);
    if (found == statuses.ranks.end()) continue;
    const RankStatus& rank = found->second;
    lines.push_back(fmt::format("  {}: {}", plan.name_ranks({number}), describe_process(rank)));
    for (const std::string& frame : rank.stack) lines.push_back("    " + frame);
    if (!rank.why_no_stack.empty()) lines.push_back("    no stack: " + rank.why_no_stack);
  }
  return lines;
}

}  // namespace xrun
