#include "unit/catch.hpp"
#include "unit/launcher/plan_from.hpp"

using namespace xrun;
using Words = std::vector<std::string>;

TEST_CASE("the program's arguments are never read as options") {
  const Options options = options_from("-n2 -x A=[1,2] -hostfile=f cut -v -d : -f 1 -- --help");
  CHECK(options.programs.at(0).ranks == 2);
  CHECK(options.programs.at(0).argv == Words{"cut", "-v", "-d", ":", "-f", "1", "--", "--help"});
  CHECK(options.exports == Words{"A=[1,2]"});
  CHECK(options.hostfile == "f");
  CHECK_FALSE(options.verbose);
}

TEST_CASE("a colon and a rank count begin another program") {
  const auto programs = options_from("-np 1 a x : -np 3 b : -n 2 c").programs;
  REQUIRE(programs.size() == 3);
  CHECK(programs[0].argv == Words{"a", "x"});
  CHECK(programs[1].ranks == 3);
  CHECK(programs[2].argv == Words{"c"});
}

TEST_CASE("a colon before another tool's flags is an argument") {
  for (const char* line :
       {"cut -d : -c 1 file", "sort -t : -k 2 -n 3 file", "awk -F : -v n=1 -f p"}) {
    CHECK(options_from(line).programs.size() == 1);
  }
  CHECK(options_from("-c 1 a : -c 2 b : -x K -n 3 c").programs.size() == 3);
}

TEST_CASE("bad usage is refused with its cause") {
  const std::pair<const char*, const char*> cases[] = {
      {"-np 2", "no program"},
      {"-np", "-np needs a value"},
      {"-np 0 a", "not '0'"},
      {"-np 2x a", "not '2x'"},
      {"-np 1000001 a", "1000000"},
      {"-npernod 2 a", "unknown option '-npernod'; did you mean -npernode?"},
      {"--frobnicate a", "unknown option '--frobnicate'; see"},
      {"--verbose=1 a", "takes no value"},
      {"--map-by rack a", "slot, node"},
      {"--grace soon a", "not 'soon'"},
      {"--port-range 9-3 a", "'9-3'"},
      {"a : -np 2 b", "each needs its own -np"},
      {"-np 1 a : -np 1 -v b", "-v must come before the first program"},
      {"-np 1 a : -N 1 -np 1 b", "-N must come before the first program"},
      {"-np 1 a : -np 1", "no program"}};
  for (const auto& [line, cause] : cases) CHECK_THROWS_WITH(options_from(line), Mentions(cause));
}
