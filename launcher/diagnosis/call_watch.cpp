#include "launcher/diagnosis/call_watch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "launcher/diagnosis/calls/standstills.hpp"
#include "launcher/diagnosis/rank_details.hpp"

namespace xrun {
namespace {

constexpr Duration pause_after_look = 250ms;
// A master that waits longer than this for any of its workers may be waiting for good.
constexpr Duration longest_task = 10min;
constexpr Duration time_between_routine_looks = 1min;

Verdict proved(const std::string& fault, const std::vector<int>& culprits) {
  return {.status = proved_fault_status,
          .culprit = culprits.front(),
          .reason = fault,
          .suspects = culprits};
}

// Nothing unless ranks have waited that long. Without `at_any_price`, also nothing if the job is
// getting on, as when a master waits for its workers.
std::optional<StallExplanation> explain_long_wait(const WaitGraph& graph, bool in_init,
                                                  Duration age, bool at_any_price) {
  const auto is_long = [&](const Wait& wait) {
    return !is_libxruns(wait) && wait.state != watch_failed && wait.longest >= age &&
           (wait.call.pattern == watch_join) == in_init;
  };
  const auto wait = std::ranges::find_if(graph.calls.waits, is_long);
  if (wait == graph.calls.waits.end()) return std::nullopt;
  if (std::optional<StallExplanation> stall = explain_stall(graph, is_long))
    return at_any_price || in_init || !stall->culprits_are_busy ? stall : std::nullopt;

  const bool all_have_called = in_init || (wait->group && wait->call.is_collective());
  const bool all_wait = graph.waiting().size() == graph.plan.ranks.size();
  const bool is_standstill = wait->longest >= longest_task && graph.calls.busy.empty();
  if (!at_any_price && !all_have_called && !all_wait && !is_standstill) return std::nullopt;
  const char* const detail = all_have_called ? "no rank is known to be behind"
                             : all_wait      ? "every rank is waiting"
                             : is_standstill ? "the other ranks make no calls"
                                             : "";
  return StallExplanation{{},
                          {.awaited = graph.name_ranks(wait->ranks),
                           .until = WaitReport::Until::it_does,
                           .call = "get through " + graph.name_call(*wait),
                           .detail = detail}};
}

}  // namespace

CallWatch::CallWatch(const Plan& plan, StatusCollector& collector, const RootEffects& effects,
                     Handlers handlers)
    : plan_(plan),
      collector_(collector),
      effects_(effects),
      handlers_(std::move(handlers)),
      inquiry_(plan, collector, effects, handlers_.describe_end,
               std::bind_front(&CallWatch::is_harmless, this)) {}

bool CallWatch::is_harmless(const MismatchExplanation& mismatch) const {
  return harmless_mismatches_.contains({mismatch.group, mismatch.sequence});
}

void CallWatch::hear_alarm() {
  if (!std::exchange(is_active_, true)) look_from_time_to_time();
  has_heard_alarm_ = true;
  look();
}

void CallWatch::rank_ended(int rank) {
  inquiry_.rank_ended(rank);
  if (has_seen_waits_) look();
}

// A slow rank raises no alarm.
void CallWatch::look_from_time_to_time() {
  effects_.after(time_between_routine_looks, [this] {
    if (!std::exchange(has_heard_alarm_, false)) look();
    if (!is_over()) look_from_time_to_time();
  });
}

void CallWatch::look() {
  if (is_over()) return;
  must_look_again_ = std::exchange(is_looking_, true);
  if (must_look_again_) return;
  if (effects_.is_paused()) return end_look();
  collector_.take_calls(false, [this](const CallSummary& calls) {
    if (!is_over() && !effects_.is_paused()) judge(calls);
    end_look();
  });
}

void CallWatch::end_look() {
  must_look_again_ = must_look_again_ || effects_.is_paused();
  effects_.after(pause_after_look, [this] {
    is_looking_ = false;
    if (must_look_again_) look();
  });
}

void CallWatch::judge(const CallSummary& calls) {
  note_pace(calls);
  has_seen_waits_ = !calls.waits.empty();
  const WaitGraph graph(plan_, calls);
  if (find_fault(graph)) return confirm_fault();
  // The same receive may stall again, and has no number to tell the two apart.
  const auto is_old = [](const Wait& wait) {
    return !is_libxruns(wait) && wait.longest >= wait_age::to_warn_in_init;
  };
  if (graph.silent_nodes().empty() && std::ranges::none_of(calls.waits, is_old))
    stalls_told_.clear();
  for (const bool in_init : {true, false}) {
    const Launch& launch = plan_.launch;
    const Duration limit = in_init ? launch.watched_init_timeout : launch.watched_stall_timeout;
    if (limit > 0s && explain_long_wait(graph, in_init, limit, true))
      return tell_of_stall(in_init, limit, true);
    const Duration age = in_init ? wait_age::to_warn_in_init : wait_age::to_warn;
    const std::optional<StallExplanation> stall = explain_long_wait(graph, in_init, age, false);
    if (stall && stalls_told_.insert(stall->wait.awaited + stall->wait.call).second)
      tell_of_stall(in_init, age, false);
  }
}

std::optional<Verdict> CallWatch::find_fault(const WaitGraph& graph) {
  for (const MismatchExplanation& mismatch : find_mismatches(graph)) {
    if (is_harmless(mismatch)) continue;
    if (mismatch.is_fatal) return proved(mismatch.text, mismatch.culprits);
    note_mismatch(graph, mismatch);
  }
  RankSet ended;
  for (const auto& [rank, end] : collector_.ended()) ended.add(rank);
  if (const std::optional<Departure> departure = find_departure(graph, ended)) {
    Verdict verdict = proved(describe(*departure, plan_, graph.calls, handlers_.describe_end),
                             {departure->culprit()});
    if (ended.contains(departure->culprit())) verdict.suspects.clear();
    return verdict;
  }
  for (const auto find : {find_deadlock, find_standstill}) {
    if (const std::optional<Deadlock> deadlock = find(graph))
      return proved(deadlock->text, deadlock->ranks);
  }
  return std::nullopt;
}

// Ranks check their own counts as they describe their calls, and may then disown them.
void CallWatch::confirm_fault() {
  collector_.take_calls(true, [this](const CallSummary& calls) {
    if (is_over()) return;
    if (const auto verdict = find_fault(WaitGraph(plan_, calls))) handlers_.on_verdict(*verdict);
  });
}

// It looks once more, to have the calls described that the ranks had only counted.
void CallWatch::tell_of_stall(bool in_init, Duration age, bool gives_up) {
  collector_.take_calls(true, [=, this](const CallSummary& calls) {
    auto stall = explain_long_wait(WaitGraph(plan_, calls), in_init, age, gives_up);
    if (!stall || is_over()) return;
    WaitReport& wait = stall->wait;
    if (gives_up || in_init) wait.waited = age;
    wait.setting = in_init ? "--init-timeout" : "--stall-timeout";
    if (gives_up) {
      Verdict verdict{.status = exit_status::deadline,
                      .reason = wait.as_failure(),
                      .suspects = stall->culprits};
      if (!stall->culprits.empty()) verdict.culprit = stall->culprits.front();
      return handlers_.on_verdict(verdict);
    }
    warn_of(plan_, collector_, effects_, wait.as_warning(), stall->culprits, true);
  });
}

// One that may yet hang or crash is told of then.
void CallWatch::note_mismatch(const WaitGraph& graph, const MismatchExplanation& mismatch) {
  const RankSet members = graph.members_of(mismatch.group);
  const auto may_be_in_it = [&](const Wait& wait) {
    if (wait.shortest >= wait_age::to_prove && wait.state != watch_failed) return false;
    return wait.group == mismatch.group ||
           (wait.longest > 0s && !wait.ranks.within(members).empty());
  };
  if (std::ranges::any_of(graph.calls.waits, may_be_in_it) && !is_settled_) return;
  const bool is_passed = std::ranges::none_of(graph.calls.waits, [&](const Wait& wait) {
    return wait.group == mismatch.group && wait.call.sequence == mismatch.sequence;
  });
  if (mismatch.all_have_arrived && is_passed)
    harmless_mismatches_.insert({mismatch.group, mismatch.sequence});
  if (warnings_.insert("mismatch" + graph.name_group(mismatch.group)).second)
    effects_.say({mismatch.text, Cause::still_waiting});
}

void CallWatch::note_pace(const CallSummary& calls) {
  straggler_ = find_straggler(plan_, calls);
  if (straggler_ && straggler_->is_worth_a_line() &&
      warnings_.insert("slow " + plan_.name_ranks(straggler_->ranks)).second) {
    effects_.say({straggler_->text, Cause::still_waiting});
  }
}

void CallWatch::settle() {
  inquiry_.settle();
  if (std::exchange(is_settled_, true)) return;
  if (!is_active_) {
    if (plan_.launch.verbose && plan_.launch.frameworks.watch && plan_.ranks.size() > 1)
      effects_.say("watched no calls: no rank with xrun's hooks started PyTorch, MPI or Horovod");
    return;
  }
  const CallSummary calls = collector_.last_calls();
  if (calls.nodes.size() < plan_.ranks.nodes()) return;
  note_pace(calls);
  if (handlers_.is_ending()) return;
  const WaitGraph graph(plan_, calls);
  for (const MismatchExplanation& mismatch : find_mismatches(graph)) note_mismatch(graph, mismatch);
}

}  // namespace xrun
