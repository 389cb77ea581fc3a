#include "unit/catch.hpp"
#include "unit/launcher/plan_from.hpp"

using namespace xrun;

TEST_CASE("their binding flags reach the agents") {
  const auto cpus = [](const std::string& line) {
    const CpuPlacement found = plan_from(line + " program").launch.cpus;
    return std::tuple(found.binding, found.cores_per_rank, found.round_sockets);
  };
  CHECK(cpus("-map-by socket:PE=4") == std::tuple(CpuBinding::near_gpu, 4, true));
  CHECK(cpus("-bind-to none --map-by core") == std::tuple(CpuBinding::none, 0, false));
  CHECK(cpus("--map-by core") == std::tuple(CpuBinding::core, 0, false));
  CHECK(cpus("-bind-to core:2") == std::tuple(CpuBinding::core, 2, false));
  CHECK(cpus("--bind-to package:overload-allowed") == std::tuple(CpuBinding::socket, 0, false));
}

TEST_CASE("what cannot be translated is refused by name") {
  const std::pair<const char*, const char*> cases[] = {
      {"--rankfile f a", "--rankfile is not supported; order the hosts"},
      {"-xterm 0 a", "-xterm is not supported"},
      {"--max-np=8 a", "--max-np is not supported; elastic"},
      {"--map-by ppr:2:socket a", "--map-by socket"},
      {"--map-by slot:span a", "not 'span'"},
      {"--map-by slot:PE=0 a", "not '0'"},
      {"--map-by slot:PE=2 --bind-to numa a", "cannot go with"},
      {"-ppn x a", "-ppn: -N takes a number"},
      {"--hosts a,b -np 3 a", "--oversubscribe"},
      {"--mca pml", "--mca needs a value"},
      {"--mca pml=ob1 a b", "not 'pml=ob1'"},
      {"--mca plm_rsh_agent rsh a", "--launcher"},
      {"--mca plm_rsh_args -oFoo a", "~/.ssh/config"},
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
      {"-np 1 a : -host h b", "list all hosts there"},
      {"-np 1 a : -np 1 -H h b", "list all hosts there"},
      {"-n 1 a : -env K V b", "each needs its own -np"},
      {"-n 1 a : -n 1 -genv K V b", "-genv must come before"},
      {"-n 1 a : -n 1 -mca plm_rsh_args -p22 b", "must come before"},
      {"-n 1 a : -n 1 -x CUDA_VISIBLE_DEVICES=1 b", "--gpu-bind none"}};
  for (const auto& [line, cause] : cases) CHECK_THROWS_WITH(plan_from(line), Mentions(cause));
}
