#include "scheduler_adapters/lsf/gpus.hpp"

#include "scheduler_adapters/host_variables.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("the GPUs of a host's LSF tasks are joined, and stay on that host") {
  Environment job = {{"CUDA_VISIBLE_DEVICES10", "5"},
                     {"CUDA_VISIBLE_DEVICES1", "2,3"},
                     {"CUDA_VISIBLE_DEVICES2", "3"},
                     {"CUDA_VISIBLE_DEVICES_ORIG", "7"}};
  CHECK(read_lsf_gpus(job).empty());
  CHECK(without_host_variables(job) == job);
  job["LSB_JOBID"] = "7";
  CHECK(read_lsf_gpus(job) == std::vector<std::string>{"2", "3", "5"});
  CHECK(without_host_variables(job) == Environment{{"LSB_JOBID", "7"}});
  job["CUDA_MPS_PIPE_DIRECTORY"] = "/tmp/mps";
  CHECK(read_lsf_gpus(job).empty());
}
