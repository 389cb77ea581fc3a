#include "launcher/time_limit/requeue.hpp"

#include <fmt/core.h>

#include "common/os/process.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// Empty if the run was not cut short.
std::string_view cause_of_cut(const RunHistory& run, JobStanding::State state) {
  using Ranks = RunHistory::Ranks;
  using State = JobStanding::State;
  if (state == State::requeued || state == State::cancelled) return "";
  if (run.ending_signal != 0 && run.ending_signal != SIGTERM) return "";
  if (run.ranks == Ranks::ended_by_themselves) return "";
  if (state == State::preempted) return "it was preempted";
  if (state == State::evicted) return "it was ended before its program was done";
  return run.ranks == Ranks::warned && run.ending_signal == 0 ? "its time is nearly up" : "";
}

}  // namespace

RequeueVerdict decide_on_requeue(const RunHistory& run, const JobStanding& standing,
                                 int most_requeues) {
  const std::string_view cause = cause_of_cut(run, standing.state);
  if (cause.empty() || !standing.requeue_obstacle.empty()) return {};
  if (run.fatal_signal != 0 && standing.state != JobStanding::State::preempted) {
    return {.text = fmt::format(
                "{} killed the program, and would do so in every run; it must handle the signal, "
                "and have begun to by then (--checkpoint-signal)",
                signal_name(run.fatal_signal))};
  }
  if (standing.requeues >= most_requeues) {
    return {.text = fmt::format("it has been requeued {} (--max-requeues)",
                                count_of(standing.requeues, "time"))};
  }
  return {true, std::string(cause)};
}

}  // namespace xrun
