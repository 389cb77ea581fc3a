#include "scheduler_adapters/slurm/ending.hpp"

#include <fmt/core.h>

#include "common/text/text.hpp"
#include "scheduler_adapters/slurm/squeue.hpp"

namespace xrun {
namespace {

// Less than the launcher allows for last output after the shortest grace period.
constexpr Duration time_for_squeue = 2500ms;

// While a job ends its state is COMPLETING, whatever the cause, so the other columns must tell.
constexpr std::string_view squeue_columns = "JobID,State,Reason,PreemptTime,RestartCnt,TimeLimit";
enum Column { job_id, state, reason, preempt_time, restart_count, time_limit };

int count_in(std::string_view text) { return parse_int(text, 0, INT32_MAX).value_or(0); }

std::optional<SchedulerEnding> ending_in(const std::vector<std::string_view>& row,
                                         const Environment& environment) {
  // Neither squeue nor scontrol shows whether a job has --no-kill.
  constexpr std::string_view advice = "; to go on when a node fails, submit it with --no-kill";
  const auto because = [&](const std::string& cause, bool may_follow_from_lost_host = false) {
    return SchedulerEnding{fmt::format("Slurm is ending job {}: {}", row[job_id], cause),
                           may_follow_from_lost_host, may_follow_from_lost_host ? advice : ""};
  };
  const bool is_requeued = count_in(row[restart_count]) >
                           count_in(lookup(environment, "SLURM_RESTART_COUNT").value_or(""));
  // With a GraceTime, the job is still RUNNING when it is signalled.
  if (row[preempt_time].find_first_of("0123456789") != std::string_view::npos) {
    return because(is_requeued ? "it was preempted, and is requeued" : "it was preempted");
  }
  if (row[state] == "RUNNING") return std::nullopt;
  if (is_requeued) return because("it is requeued", true);
  if (row[state] == "TIMEOUT" || row[reason] == "TimeLimit") {
    return because(fmt::format("it has reached its time limit of {}", row[time_limit]));
  }
  if (row[state] == "NODE_FAIL" || row[reason] == "NodeDown") {
    return because("one of its nodes has failed", true);
  }
  if (row[state] == "COMPLETING" || row[state] == "CANCELLED") return because("it was cancelled");
  return std::nullopt;
}

}  // namespace

std::optional<SchedulerEnding> ask_why_slurm_ends_job(const Environment& environment) {
  const auto output = ask_squeue(environment, squeue_columns, time_for_squeue);
  return read_slurm_ending(output.value_or(""), environment);
}

std::optional<SchedulerEnding> read_slurm_ending(std::string_view squeue_output,
                                                 const Environment& environment) {
  for (const std::string_view line : split(squeue_output, '\n')) {
    const std::vector<std::string_view> row = split(line, '|');
    if (row.size() > time_limit && row[job_id] == lookup(environment, "SLURM_JOB_ID")) {
      return ending_in(row, environment);
    }
  }
  return std::nullopt;
}

}  // namespace xrun
