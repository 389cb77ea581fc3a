#include "launcher/diagnosis/failure_inquiry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <utility>

namespace xrun {
namespace {

// For the other ranks to reach the disputed call, or for the culprit to finish dying.
constexpr Duration pauses_between_looks[] = {20ms, 80ms, 300ms, 600ms, 1s};
constexpr size_t looks_for_a_deserter = 3;

// A call that timed out was waiting for ranks that are still there.
std::vector<std::string> name_laggards(const WaitGraph& graph, int rank) {
  for (const Cohort& own : graph.calls.cohorts) {
    if (!own.ranks.contains(rank) || own.calls.empty() || !graph.is_reliable(own.group)) continue;
    const RankSet late = graph.behind(own.group, own.issued).without(graph.calls.cut_off);
    if (late.empty()) continue;
    return {fmt::format("  {} had not reached its {}", graph.name_ranks(late),
                        graph.name_call(own.group, own.calls.back()))};
  }
  return {};
}

}  // namespace

std::string describe(const Departure& departure, const Plan& plan, const CallSummary& calls,
                     const DescribeEnd& describe_end) {
  if (departure.is_waiters_fault) {
    return fmt::format("{} {} in {}, but {} left without making that call",
                       plan.name_ranks(departure.waiting.list()),
                       departure.waiting.size() == 1 ? "waits" : "wait", departure.call,
                       plan.name_ranks(departure.departed.list()));
  }
  const int rank = departure.culprit();
  const std::optional<std::string> end = describe_end(rank);
  if (const std::optional<std::string> exception = exception_of(calls, rank)) {
    return end ? fmt::format("{} after raising {}", *end, *exception)
               : fmt::format("{} raised {}", plan.name_ranks({rank}), *exception);
  }
  const auto is_still_in = [&](const Cohort& cohort) {
    return !cohort.has_left && cohort.ranks.contains(rank);
  };
  const bool has_finalized =
      departure.library == "MPI" && std::ranges::none_of(calls.cohorts, is_still_in);
  std::string deed =
      end.value_or(plan.name_ranks({rank}) + (has_finalized ? " called MPI_Finalize" : " left"));
  if (departure.call.empty()) return deed;
  return fmt::format("{} while other ranks wait for it in {}", deed, departure.call);
}

FailureInquiry::FailureInquiry(const Plan& plan, StatusCollector& collector,
                               const RootEffects& effects, DescribeEnd describe_end,
                               IsHarmless is_harmless)
    : plan_(plan),
      collector_(collector),
      effects_(effects),
      describe_end_(std::move(describe_end)),
      is_harmless_(std::move(is_harmless)) {}

void FailureInquiry::begin(Verdict apparent, OnVerdict on_verdict) {
  verdict_ = apparent_ = std::move(apparent);
  on_verdict_ = std::move(on_verdict);
  look();
}

void FailureInquiry::look() {
  if (!is_open()) return;
  // Descriptions take up to 150 ms. They show a mismatch, which sends nobody SIGKILL.
  const auto end = collector_.ended().find(*apparent_.culprit);
  const bool had_sigkill = end != collector_.ended().end() && end->second.signal == SIGKILL;
  collector_.take_calls(!had_sigkill || looks_ > 0, [this](const CallSummary& calls) {
    if (!is_open()) return;
    latest_ = calls;
    const bool all_answer = calls.nodes.size() == plan_.ranks.nodes();
    if (weigh(calls) || !all_answer || looks_ == std::size(pauses_between_looks)) return conclude();
    effects_.after(pauses_between_looks[looks_++], [this] { look(); });
  });
}

bool FailureInquiry::weigh(const CallSummary& calls) {
  const WaitGraph graph(plan_, calls);
  const int failed = *apparent_.culprit;
  verdict_ = apparent_;
  if (const std::optional<std::string> exception = exception_of(calls, failed)) {
    verdict_.reason.text += " after raising " + *exception;
    return true;
  }
  for (const MismatchExplanation& mismatch : find_mismatches(graph)) {
    if (is_harmless_(mismatch)) continue;
    verdict_ = {apparent_.status,
                mismatch.culprits.front(),
                mismatch.text,
                {"  then " + apparent_.reason.text}};
    // Two that have arrived are enough to crash, but not to tell who is in the minority.
    return mismatch.all_have_arrived;
  }
  RankSet crashed;
  for (const auto& [rank, end] : collector_.ended()) {
    if (end.shell_status() != 0) crashed.add(rank);
  }
  std::optional<Departure> departure = trace_failure(graph, failed, crashed);
  if (!departure) departure = find_deserter(graph);
  if (!departure) {
    if (calls.cut_off.contains(failed)) verdict_.details = name_laggards(graph, failed);
    const bool may_be_victim = fatal_call(calls) != nullptr && looks_ < looks_for_a_deserter;
    return !calls.cut_off.contains(failed) && !may_be_victim;
  }
  const int culprit = departure->culprit();
  verdict_.culprit = culprit;
  verdict_.reason = describe(*departure, plan_, calls, describe_end_);
  verdict_.status = crashed.contains(culprit) ? collector_.ended().at(culprit).shell_status()
                                              : proved_fault_status;
  return departure->is_waiters_fault || collector_.ended().contains(culprit);
}

bool FailureInquiry::was_killed(int rank) const {
  const auto end = collector_.ended().find(rank);
  return end != collector_.ended().end() && end->second.signal != 0 &&
         end->second.signal != SIGABRT;
}

const Wait* FailureInquiry::fatal_call(const CallSummary& calls) const {
  const int failed = *apparent_.culprit;
  const auto found = std::ranges::find_if(
      calls.waits, [&](const Wait& wait) { return wait.ranks.contains(failed); });
  return found == calls.waits.end() || was_killed(failed) ? nullptr : &*found;
}

// MPI may abort a rank in the middle of a call when a peer's socket closes, and that news may come
// first. A rank that ended inside a call is another such victim, unless it was killed.
std::optional<Departure> FailureInquiry::find_deserter(const WaitGraph& graph) const {
  const Wait* const call = fatal_call(graph.calls);
  if (call == nullptr) return std::nullopt;
  RankSet in_a_call;
  for (const Wait& wait : graph.calls.waits) in_a_call.add(wait.ranks);
  for (const int rank : unfinalized_.without(aborted_).list()) {
    if (!in_a_call.contains(rank) || was_killed(rank))
      return Departure{{rank}, {*apparent_.culprit}, graph.name_call(*call)};
  }
  return std::nullopt;
}

void FailureInquiry::rank_ended(int rank) {
  if (is_open() && rank == verdict_.culprit && looks_ > 0 && weigh(latest_)) conclude();
}

void FailureInquiry::settle() {
  if (!is_open()) return;
  weigh(collector_.last_calls());
  conclude();
}

void FailureInquiry::conclude() { std::exchange(on_verdict_, nullptr)(verdict_); }

}  // namespace xrun
