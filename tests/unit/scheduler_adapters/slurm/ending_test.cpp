#include "scheduler_adapters/slurm/ending.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

std::string cause_in(const std::string& rows, const char* earlier_restarts = "0") {
  const Environment job = {{"SLURM_JOB_ID", "7"}, {"SLURM_RESTART_COUNT", earlier_restarts}};
  const std::optional<SchedulerEnding> ending = read_slurm_ending(rows, job);
  return ending ? ending->text.substr(std::size("Slurm is ending job 7:")) : "none";
}

}  // namespace

TEST_CASE("squeue's columns tell why a job ends") {
  CHECK(cause_in("") == "none");
  CHECK(cause_in("7|RUNNING|None|N/A|1|5:00|\n") == "none");
  CHECK(cause_in("8|COMPLETING|None|N/A|0|5:00|\n7|RUNNING|None|N/A|0|5:00|\n") == "none");
  CHECK(cause_in("7|COMPLETING|None|N/A|2|5:00|\n", "2") == "it was cancelled");
  CHECK(cause_in("7|COMPLETING|None|N/A|3|5:00|\n", "2") == "it is requeued");
  CHECK(cause_in("7|TIMEOUT|TimeLimit|N/A|0|5:00|\n") == "it has reached its time limit of 5:00");
  CHECK(cause_in("7|RUNNING|None|2026-01-31T09:30:05|0|5:00|\n") == "it was preempted");
  CHECK(cause_in("7|COMPLETING|None|09:30:05|1|5:00|\n") == "it was preempted, and is requeued");
  CHECK(cause_in("7|COMPLETING|NodeDown|N/A|0|5:00|\n") == "one of its nodes has failed");
}
