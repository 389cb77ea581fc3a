#include "scheduler_adapters/slurm/standing.hpp"

#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("a Slurm job's standing is read from its own row") {
  using State = JobStanding::State;
  const auto read = [](const std::string& row) {
    return read_slurm_standing("70|COMPLETED|None|5|N/A|0|1|1|\n7|" + row + "|1|1|\n",
                               {{"SLURM_JOB_ID", "7"}, {"SLURM_RESTART_COUNT", "2"}});
  };
  CHECK(read("RUNNING|None|900|N/A|2").limit == WallTime(std::chrono::seconds(900)));
  CHECK_FALSE(read("RUNNING|None|NONE|N/A|2").limit);
  CHECK(read("RUNNING|None|900|N/A|2").state == State::running);
  CHECK(read("SUSPENDED|None|900|N/A|2").state == State::suspended);
  CHECK(read("RUNNING|None|900|800|2").state == State::preempted);
  CHECK(read("COMPLETING|None|900|900|2").state == State::evicted);
  CHECK(read("COMPLETING|TimeLimit|900|N/A|2").state == State::evicted);
  CHECK(read("COMPLETING|None|900|800|2").state == State::cancelled);
  CHECK(read("COMPLETING|None|900|N/A|2").state == State::cancelled);
  CHECK(read("COMPLETING|None|900|900|3").state == State::requeued);
  CHECK(read("RUNNING").state == State::unknown);
}
