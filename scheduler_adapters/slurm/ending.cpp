#include "scheduler_adapters/slurm/ending.hpp"

#include <fmt/core.h>

#include "common/os/program_output.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// Less than the launcher allows for last output after the shortest grace period.
constexpr Duration time_for_squeue = 2500ms;

// While a job ends its state is COMPLETING, whatever the cause, so the other columns must tell.
constexpr const char* squeue_columns =
    "--Format=JobID:|,State:|,Reason:|,PreemptTime:|,RestartCnt:|,TimeLimit:|";
enum Column { job_id, state, reason, preempt_time, restart_count, time_limit };

int count_in(std::string_view text) { return parse_int(text, 0, INT32_MAX).value_or(0); }

std::optional<SchedulerEnding> ending_in(const std::vector<std::string_view>& row,
                                         const Environment& environment) {
  const auto because = [&](const std::string& cause, bool may_follow_from_lost_host = false) {
    return SchedulerEnding{fmt::format("Slurm is ending job {}: {}", row[job_id], cause),
                           may_follow_from_lost_host};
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

std::optional<SchedulerEnding> ask_why_slurm_ends_job(Environment environment) {
  const std::string job = lookup(environment, "SLURM_JOB_ID").value_or("");
  if (count_in(job) == 0) return std::nullopt;
  // The user's defaults could filter the job out.
  std::erase_if(environment, [](const auto& each) { return each.first.starts_with("SQUEUE_"); });
  const std::vector<std::string> argv = {"squeue",       "--noheader",    "--all",
                                         "--states=all", "--jobs=" + job, squeue_columns};
  // Slurm's signal may still be on its way to this node, and then ends squeue too.
  const Clock::time_point deadline = Clock::now() + time_for_squeue;
  for (int tries = 0; tries < 3 && Clock::now() < deadline; ++tries) {
    const Duration left = time_until(deadline);
    if (const auto output = capture_output(argv, environment, left)) {
      return read_slurm_ending(*output, environment);
    }
  }
  return std::nullopt;
}

// One id can stand for a whole array or heterogeneous job, and bring a row for each part.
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
