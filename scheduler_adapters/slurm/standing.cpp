#include "scheduler_adapters/slurm/standing.hpp"

#include <array>

#include "common/error.hpp"
#include "common/os/process.hpp"
#include "common/os/program_output.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/slurm/squeue.hpp"

namespace xrun {
namespace {

constexpr Duration time_for_standing = 5s;
constexpr Duration time_for_requeue = 10s;

constexpr std::string_view standing_columns =
    "JobID,State,Reason,EndTime,PreemptTime,RestartCnt,BatchFlag,Requeue";

// Nothing for "NONE", "N/A" and "Unknown".
std::optional<WallTime> time_in(std::string_view text) {
  const std::optional<int> seconds = parse_int(text, 1, INT32_MAX);
  if (!seconds) return std::nullopt;
  return WallTime(std::chrono::seconds(*seconds));
}

// A job with no limit may be given an end a year away, as when backfill starts it.
std::optional<WallTime> unless_a_year_away(std::optional<WallTime> end) {
  return end && *end - std::chrono::system_clock::now() > 364 * 24h ? std::nullopt : end;
}

struct StandingRow {
  static constexpr size_t columns = 8;

  explicit StandingRow(const std::vector<std::string_view>& row)
      : state(row[1]),
        reason(row[2]),
        end(time_in(row[3])),
        preemption(time_in(row[4])),
        restarts(parse_int(row[5], 0, INT32_MAX).value_or(0)),
        is_batch(row[6] != "0"),
        may_requeue(row[7] != "0") {}

  std::string_view state;
  std::string_view reason;
  std::optional<WallTime> end;
  std::optional<WallTime> preemption;
  int restarts;
  bool is_batch;
  bool may_requeue;
};

JobStanding::State state_in(const StandingRow& row, int restarts_at_start) {
  using State = JobStanding::State;
  if (row.restarts > restarts_at_start) return State::requeued;
  if (row.state == "SUSPENDED") return State::suspended;
  if (is_among(row.state, std::array<std::string_view, 5>{"RUNNING", "CONFIGURING", "RESIZING",
                                                          "SIGNALING", "STOPPED"})) {
    return row.preemption ? State::preempted : State::running;
  }
  if (row.state == "TIMEOUT" || row.state == "PREEMPTED" || row.reason == "TimeLimit")
    return State::evicted;
  // While a job ends its state is COMPLETING, whatever the cause. Preemption sets both times as it
  // ends the job, and an scancel during the GraceTime sets only the end.
  const bool ended_by_preemption = row.preemption && row.end && *row.end - *row.preemption <= 1s;
  return row.state == "COMPLETING" && ended_by_preemption ? State::evicted : State::cancelled;
}

// The array's own id, which one of its tasks has, would requeue all the tasks.
std::string id_to_requeue(const Environment& environment) {
  const std::optional<int> array = number_in(environment, "SLURM_ARRAY_JOB_ID");
  const std::optional<int> task = number_in(environment, "SLURM_ARRAY_TASK_ID");
  const int job = number_in(environment, "SLURM_JOB_ID").value_or(0);
  return array == job && task ? fmt::format("{}_{}", job, *task) : std::to_string(job);
}

}  // namespace

std::optional<WallTime> slurm_limit_at_start(const Environment& environment) {
  return unless_a_year_away(time_in(lookup(environment, "SLURM_JOB_END_TIME").value_or("")));
}

JobStanding ask_slurm_for_standing(const Environment& environment) {
  const std::optional<std::string> output =
      ask_squeue(environment, standing_columns, time_for_standing);
  JobStanding standing = read_slurm_standing(output.value_or(""), environment);
  standing.limit = unless_a_year_away(standing.limit);
  if (!find_in_path("squeue", environment)) standing.why_limit_is_unknown = "squeue is not in PATH";
  if (!find_in_path("scontrol", environment)) standing.requeue_obstacle = "scontrol is not in PATH";
  return standing;
}

JobStanding read_slurm_standing(std::string_view squeue_output, const Environment& environment) {
  JobStanding standing{.why_limit_is_unknown = "squeue does not answer",
                       .requeues = number_in(environment, "SLURM_RESTART_COUNT").value_or(0)};
  for (const std::string_view line : split(squeue_output, '\n')) {
    const std::vector<std::string_view> fields = split(line, '|');
    if (fields.size() < StandingRow::columns || fields[0] != lookup(environment, "SLURM_JOB_ID"))
      continue;
    const StandingRow row(fields);
    standing.state = state_in(row, standing.requeues);
    standing.limit = row.end;
    standing.why_limit_is_unknown.clear();
    if (!row.is_batch) {
      standing.requeue_obstacle = "Slurm requeues only jobs that were submitted with sbatch";
    } else if (!row.may_requeue) {
      standing.requeue_obstacle = "Slurm may not requeue this job; submit it with sbatch --requeue";
    }
  }
  return standing;
}

void requeue_slurm_job(const JobStanding& standing, const Environment& environment) {
  const std::string job = id_to_requeue(environment);
  std::vector<std::string> argv = {"scontrol", "requeue", job};
  // Otherwise it would bring back a job that has just been cancelled.
  if (standing.state != JobStanding::State::evicted) argv.insert(argv.end() - 1, "Incomplete");
  if (capture_output(argv, environment, time_for_requeue)) return;
  // The requeue's own SIGTERM may have ended scontrol.
  if (ask_slurm_for_standing(environment).state == JobStanding::State::requeued) return;
  fail("`scontrol requeue {}` failed", job);
}

}  // namespace xrun
