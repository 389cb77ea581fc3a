#include "scheduler_adapters/schedulers.hpp"
#include "scheduler_adapters/slurm/allocation.hpp"
#include "unit/catch.hpp"
#include "unit/scheduler_adapters/hosts/support.hpp"
#include "unit/scheduler_adapters/slurm/jobs.hpp"

using namespace xrun;

TEST_CASE("job ids and blank variables are no allocation") {
  const Environment environment = {{"SLURM_JOB_ID", "1"}, {"JOB_ID", "2"},     {"PBS_JOBID", "3"},
                                   {"LSB_JOBID", "4"},    {"PE_HOSTFILE", ""}, {"LSB_HOSTS", " "}};
  CHECK(detect_scheduler(environment)->traits.name == "none");
  CHECK_FALSE(read_scheduler_allocation(environment));
  CHECK(slurm_components(environment).empty());
}

TEST_CASE("each scheduler is detected, read and named") {
  const MemoryFile sge("a 2 all.q@a UNDEFINED\nb 1 all.q@b 0,0:0,1\nA 1 long.q@a <NULL>\n");
  const MemoryFile slots("a\nb\na\n");
  const auto described = [](const Environment& environment) {
    const Allocation allocation = read_scheduler_allocation(environment).value();
    return fmt::format("{}, {}, {}", detect_scheduler(environment)->traits.name, allocation.source,
                       summary(allocation));
  };
  CHECK(described(slurm_job()) == "slurm, Slurm job 41, n1:2 n2:2 n3:1");
  CHECK(described({{"JOB_ID", "7"}, {"PE_HOSTFILE", sge.path()}}) == "sge, SGE job 7, a:3 b:1");
  CHECK(described({{"PBS_NODEFILE", slots.path()}}) == "pbs, the PBS job, a:2 b:1");
  CHECK(described({{"LSB_JOBID", "9"}, {"LSB_MCPU_HOSTS", "a 4 b 1 "}}) ==
        "lsf, LSF job 9, a:4 b:1");
  CHECK(described({{"LSB_DJOB_HOSTFILE", slots.path()}}) == "lsf, the LSF job, a:2 b:1");
  CHECK(described({{"LSB_HOSTS", "a a b"}}) == "lsf, the LSF job, a:2 b:1");
}

TEST_CASE("a job's id leaves out its server's name") {
  CHECK(find_scheduler("pbs")->job_id({{"PBS_JOBID", "12[3].head.example"}}) == "12[3]");
  CHECK(find_scheduler("unknown")->job_id({{"PBS_JOBID", "12"}}).empty());
}

TEST_CASE("a task is known without an allocation") {
  const Environment of_slurm = {{"SLURM_JOB_ID", "1"}, {"SLURMD_NODENAME", "n1"}};
  const Environment of_sge = {{"SGE_TASK_ID", "undefined"}};
  CHECK((is_scheduler_task(of_slurm) && !must_follow_suspension(of_slurm)));
  CHECK((is_scheduler_task(of_sge) && must_follow_suspension(of_sge)));
  CHECK_FALSE(is_scheduler_task({{"", "x"}}));
  CHECK(host_name_in_scheduler(of_slurm) == "n1");
  CHECK(host_name_in_scheduler({{"", "x"}}).empty());
}
