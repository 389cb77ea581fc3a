#include "scheduler_adapters/pbs/gpu_file.hpp"

#include "unit/catch.hpp"
#include "unit/scheduler_adapters/hosts/support.hpp"

using namespace xrun;

TEST_CASE("Torque's file gives each host its GPUs, and other lines give none") {
  const MemoryFile file(
      "\xef\xbb\xbfn1.lab-gpu3\r\nmy-gpu2-gpu0\r\nn1.lab-gpu1\n7\nn9-gpu0\nn1-gpux");
  CHECK(read_torque_gpus({{"n1"}, {"my-gpu2"}, {"n3"}}, {{"PBS_GPUFILE", file.path()}}) ==
        std::vector<std::vector<std::string>>{{"1", "3"}, {"0"}, {}});
  CHECK(read_torque_gpus({{"n1"}}, {{"PBS_GPUFILE", "/nonexistent"}}).empty());
  CHECK_THROWS_WITH(read_torque_gpus({{"n1"}}, {{"PBS_GPUFILE", "/"}}), Mentions("PBS_GPUFILE"));
}
