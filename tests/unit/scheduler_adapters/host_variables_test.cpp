#include "scheduler_adapters/host_variables.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("what belongs to one host is not forwarded") {
  const Environment kept = {{"PATH", "/bin"}, {"QUEUE", "mine"}, {"SLURM_CPUS_PER_TASK", "4"}};
  Environment all = {{"TMPDIR", "/t"},  {"CUDA_VISIBLE_DEVICES", "1"}, {"SLURM_PROCID", "0"},
                     {"DISPLAY", ":0"}, {"SGE_HGR_gpu", "gpu1"},       {"PMIX_RANK", "3"}};
  all.insert(kept.begin(), kept.end());
  CHECK(without_host_variables(all) == kept);
}

TEST_CASE("what holds for a scheduler's whole job is forwarded") {
  const Environment kept = {
      {"PBS_JOBID", "1"}, {"LSB_JOBID", "2"}, {"SGE_TASK_ID", "3"}, {"PMIX_MCA_gds", "hash"}};
  Environment all = {{"PBS_NODEFILE", "/n"},      {"LSB_HOSTS", "a"},
                     {"SGE_JOB_SPOOL_DIR", "/s"}, {"TMPDIR", "/t"},
                     {"QUEUE", "all.q"},          {"SLURM_HET_SIZE", "2"},
                     {"SLURM_CPUS_PER_TASK", "4"}};
  all.insert(kept.begin(), kept.end());
  CHECK(without_host_variables(all) == kept);
}
