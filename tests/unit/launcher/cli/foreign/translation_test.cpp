#include "unit/catch.hpp"
#include "unit/launcher/plan_from.hpp"

using namespace xrun;

TEST_CASE("their binding flags reach the agents") {
  const auto cpus = [](const std::string& line) {
    const CpuPlacement found = plan_from(line + " program").launch.cpus;
    return std::tuple(found.binding, found.cores_per_rank, found.map_unit == CpuUnit::socket);
  };
  CHECK(cpus("-map-by socket:PE=4") == std::tuple(CpuBinding::near_gpu, 4, true));
  CHECK(cpus("-bind-to none --map-by core") == std::tuple(CpuBinding::none, 0, false));
  CHECK(cpus("--map-by core -mca hwloc_base_binding_policy none") ==
        std::tuple(CpuBinding::none, 0, false));
  CHECK(cpus("--map-by core") == std::tuple(CpuBinding::core, 0, false));
  CHECK(cpus("-bind-to core:2") == std::tuple(CpuBinding::core, 2, false));
  CHECK(cpus("--bind-to package:overload-allowed") == std::tuple(CpuBinding::socket, 0, false));
}

TEST_CASE("what cannot be translated is refused by name") {
  const std::pair<const char*, const char*> cases[] = {
      {"-rankmap 0,1 a", "-rankmap is not supported; order the hosts"},
      {"-xterm 0 a", "-xterm is not supported"},
      {"--blacklist-cooldown-range 9 8 a", "takes the shorter time first"},
      {"--map-by ppr:2:rack a", "not 'rack'"},
      {"--map-by ppr:2 a", "takes ppr:N:UNIT"},
      {"--map-by ppr:0:socket a", "not '0'"},
      {"--map-by slot:wide a", "not 'wide'"},
      {"--map-by rankfile a", "needs :FILE=PATH"},
      {"--map-by seq a", "needs --hostfile"},
      {"--rankfile f -N 2 a", "names each rank's host"},
      {"--rank-by rack a", "not 'rack'"},
      {"--bind-to core:tight a", "not 'tight'"},
      {"--bind-to cpu-list:ordered a", "needs --cpu-list"},
      {"--cpu-list 3-1 a", "such as 0,4-7, not '3-1'"},
      {"--cpu-list 1,,2 a", "not '1,,2'"},
      {"--cpu-bind mask:0x0 a", "masks of CPUs"},
      {"--cpu-bind tight a", "--cpu-bind takes none, depth"},
      {"--depth x a", "--depth takes a number"},
      {"-binding shape=round a", "not 'shape=round'"},
      {"-binding domain=4:scatter a", "not '4:scatter'"},
      {"-membind interleave:0,1 a", "numactl"},
      {"--output xml a", "--output takes tag, timestamp, merge, dir, not 'xml'"},
      {"-bootstrap pdsh a", "not 'pdsh'"},
      {"--nolocal a", "leaves no host"},
      {"--map-by slot:PE=0 a", "not '0'"},
      {"--map-by slot:PE=2 --bind-to numa a", "cannot go with"},
      {"-ppn x a", "-ppn: -N takes a number"},
      {"--hosts a:1,b:1 -np 3 a", "--oversubscribe"},
      {"--mca pml", "--mca needs a value"},
      {"--mca pml=ob1 a b", "not 'pml=ob1'"},
      {"--mca plm_rsh_agent : a", "names no program"},
      {"--mca plm_rsh_args -p0 a", "not '0'"},
      {"--gloo --mpi a", "not both"},
      {"--gloo=1 a", "takes no value"},
      {"--mpi-args=b a", "only flags, not 'b'"},
      {"--mpi-args=' a", "not closed"},
      {"--mpi-args=--mpi-args=--mpi-args=--mpi-args=-v a", "too deeply"},
      {"-p 70000 a", "not '70000'"},
      {"-i /absent a", "cannot read the key '/absent'"},
      {"--cycle-time-ms -1 a", "not '-1'"},
      {"--cycle-time-ms nan a", "not 'nan'"},
      {"--cache-capacity 1.5 a", "whole number"},
      {"--autotune-gaussian-process-noise 2 a", "from 0 to 1"},
      {"-ppn 1 -n 1 a : -ppn 2 -n 1 b", "-ppn must come before"},
      {"-H g -np 1 a : -np 3 -H h:2 b", "has only 2 slots"},
      {"-n 1 a : -env K V b", "each needs its own -np"},
      {"-N 1 -n 1 a : -N 2 -n 1 b", "-N must come before"},
      {"-n 1 a : -n 1 -mca plm_rsh_args -p22 b", "must come before"},
      {"-n 1 a : -n 1 -x CUDA_VISIBLE_DEVICES=1 b", "--gpu-bind none"}};
  for (const auto& [line, cause] : cases) CHECK_THROWS_WITH(plan_from(line), Mentions(cause));
}
