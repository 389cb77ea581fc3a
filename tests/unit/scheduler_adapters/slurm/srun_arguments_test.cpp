#include "scheduler_adapters/slurm/srun_arguments.hpp"

#include "common/text/text.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

void check_srun_line(std::string_view line) {
  const std::vector<std::string_view> words = split_words(line);
  check_srun_arguments("--srun-args", {words.begin(), words.end()});
}

}  // namespace

TEST_CASE("flags that would break the agents' step are refused by name, in each spelling") {
  const auto [line, name] = GENERATE(table<const char*, const char*>({
      {"--overlap --ntasks=8", "--ntasks:"},
      {"--nodel a", "--nodel:"},
      {"-N2", "-N:"},
      {"-vul", "-l:"},
      {"--mpi=pmix", "--mpi:"},
      {"--export NONE", "--export:"},
      {"--container-image=a python", "'python'"},
      {"--container-image a python", "'python'"},
      {"-v python", "'python'"},
      {"--overlap : --overlap", "':'"},
      {"--overlap --", "'--'"},
  }));
  CHECK_THROWS_WITH(check_srun_line(line), Mentions(name));
}

TEST_CASE("plug-ins' flags, and those that only look like refused ones, are taken") {
  CHECK_NOTHROW(check_srun_line(
      "--container-image a --container-mounts=/a:/b --no-container-mount-home --container=/c "
      "--mem=1G --gpus 2 --mpi=none --network=single_node_vni -JNn -t 5 -vv"));
}

TEST_CASE("the container's directory is found in both spellings") {
  CHECK(container_directory({"--container-workdir=/a"}) == "/a");
  CHECK(container_directory({"--container-workdir", "/b", "-v"}) == "/b");
  CHECK_FALSE(container_directory({"--container-image=/a"}));
}
