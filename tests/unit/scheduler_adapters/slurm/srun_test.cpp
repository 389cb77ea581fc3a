#include <algorithm>

#include "scheduler_adapters/host_variables.hpp"
#include "scheduler_adapters/slurm/srun.hpp"
#include "unit/catch.hpp"
#include "unit/scheduler_adapters/slurm/jobs.hpp"

using namespace xrun;

namespace {

bool has(const SlurmStep& step, const std::string& word) {
  return std::count(step.command.argv.begin(), step.command.argv.end(), word) == 1;
}

}  // namespace

TEST_CASE("GPU counts are read from scontrol in its several spellings") {
  const GpuCounts counts = parse_job_gpus(
      "   NumNodes=5 NumCPUs=5\n   JOB_GRES=gpu:9\n"
      "     Nodes=n1 CPU_IDs=0-1,4 Mem=0 GRES=gpu:3(IDX:0-2)\n"
      "     Nodes=n[2-3] CPU_IDs=0 Mem=0 GRES=mps:50(IDX:0),gpu:a100:2(IDX:0,3)\n"
      "     Nodes=n4 CPU_IDs=0 Mem=0 GRES_IDX=gpu(IDX:1-2)\n"
      "     Nodes=n5 CPU_IDs=0 Mem=0 GRES=\n",
      "7");
  CHECK(counts == GpuCounts{{"n1", 3}, {"n2", 2}, {"n3", 2}, {"n4", 2}, {"n5", 0}});
}

TEST_CASE("an array's other tasks are not counted, but a heterogeneous job's components are") {
  const auto record = [](const std::string& ids, const std::string& node) {
    return "JobId=" + ids + " JobName=a\n     Nodes=" + node + " Mem=0 GRES=gpu:2(IDX:0-1)\n\n";
  };
  const std::string array = record("70 ArrayJobId=7 ArrayTaskId=0", "n[1-2]") +
                            record("7 ArrayJobId=7 ArrayTaskId=2", "n1") +
                            record("71 ArrayJobId=7 ArrayTaskId=1", "n1");
  CHECK(parse_job_gpus(array, "7") == GpuCounts{{"n1", 2}});
  const std::string components = record("7 HetJobId=7", "n1") + record("8 HetJobId=7", "n2");
  CHECK(parse_job_gpus(components, "7") == GpuCounts{{"n1", 2}, {"n2", 2}});
}

TEST_CASE("requests that may be another job's go to the ranks and not to srun") {
  const std::string name =
      GENERATE("SLURM_MEM_PER_CPU", "SLURM_MEM_PER_GPU", "SLURM_MEM_PER_NODE_HET_GROUP_1",
               "SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_CPUS_PER_GPU", "SLURM_THREADS_PER_CORE");
  Environment job = batch_job();
  job[name] = "2";
  CHECK_FALSE(plan_slurm_steps({{"n1"}}, {0}, {}, "/a", job)[0].command.environment.contains(name));
  CHECK_FALSE(plan_signal_step(job, {})->environment.contains(name));
  CHECK(without_host_variables(job).contains(name));
  CHECK(without_host_variables({{"SLURM_GPUS_ON_NODE", "2"}}).empty());
}

TEST_CASE("one srun asks for the GPUs of the nodes in use, without the batch node's settings") {
  const auto steps = plan_slurm_steps(
      {{"n3"}, {"n1"}}, {0, 1}, {GpuCounts{{"n1", 2}, {"n2", 4}, {"n3", 1}}}, "/a", batch_job());
  REQUIRE(steps.size() == 1);
  CHECK(has(steps[0], "--gpus=3"));
  CHECK(has(steps[0], "--nodelist=n1,n3"));
  CHECK_FALSE(has(steps[0], "--overlap"));
  CHECK(steps[0].nodes == std::vector{1, 0});
  CHECK_FALSE(steps[0].command.environment.contains("SLURM_GPUS_PER_TASK"));
  CHECK_FALSE(steps[0].command.environment.contains("CUDA_VISIBLE_DEVICES"));
}

TEST_CASE("a newer Slurm is asked for an external launcher's step, with no count of GPUs") {
  const SlurmFacts slurm{GpuCounts{{"n1", 2}, {"n2", 4}}, true};
  const auto steps = plan_slurm_steps({{"n1"}, {"n2"}}, {0, 1}, slurm, "/a", batch_job());
  REQUIRE(steps.size() == 1);
  CHECK(has(steps[0], "--external-launcher"));
  CHECK_FALSE(has(steps[0], "--gpus=6"));
}

TEST_CASE("srun's reports name the hosts whose tasks have ended") {
  CHECK(hosts_of_failed_tasks("xrun-agent: no interface; srun: error: n[2-3]: tasks 1-2: Exited "
                              "with exit code 125; srun: error: Node failure on n4; srun: error: "
                              "n7: task 6: Killed; srun: error: n[8: task") ==
        std::vector<std::string>{"n2", "n3", "n7"});
}

TEST_CASE("a job that survives lost hosts never has several nodes in an external launcher's step") {
  const SlurmFacts slurm{GpuCounts{{"n1", 2}, {"n2", 4}}, true};
  Environment job = batch_job();
  const auto plan = [&] {
    return plan_slurm_steps({{"n1"}, {"n2"}}, {0, 1}, slurm, "/a", job, true);
  };
  REQUIRE(plan().size() == 1);
  CHECK(has(plan()[0], "--no-kill"));
  CHECK(has(plan()[0], "--gpus=6"));
  CHECK_FALSE(has(plan()[0], "--external-launcher"));

  job.insert({{"SLURM_STEP_ID", "0"}, {"SLURM_STEP_NODELIST", "n[1-2]"}});
  REQUIRE(plan().size() == 2);
  CHECK(has(plan()[1], "--external-launcher"));
}
