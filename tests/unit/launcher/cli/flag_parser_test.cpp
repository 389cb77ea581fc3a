#include "unit/catch.hpp"
#include "unit/launcher/plan_from.hpp"

using namespace xrun;
using Words = std::vector<std::string>;

TEST_CASE("a flag takes one dash or two, and its value in any place") {
  for (const char* line :
       {"-np 4 a", "--np=4 a", "-np=4 a", "--n 4 a", "-n=4 a", "-n4 a", "-c4 a"}) {
    CAPTURE(line);
    CHECK(options_from(line).programs.at(0).ranks == 4);
  }
  CHECK(options_from("-xA=1 -x=B=2 a").exports == Words{"A=1", "B=2"});
  CHECK(options_from("--status=7").status_job == "7");
  CHECK(options_from("--status 7 --stacks").stacks);
}

TEST_CASE("a value is taken as it is, whatever it looks like") {
  const Options options = options_from("-x -np -x -- -x {} -x [a,b] -x : --wdir -v a");
  CHECK(options.exports == Words{"-np", "--", "{}", "[a,b]", ":"});
  CHECK(options.directory == "-v");
  CHECK_FALSE(options.verbose);
}

TEST_CASE("flags act in the order given, whoever's they are") {
  CHECK(options_from("-x A --mca b c --mpi-args=-xD -x E a").exports ==
        Words{"A", "OMPI_MCA_b=c", "D", "E"});
  CHECK(options_from("-np 1 -c 2 -np 3 a").programs.at(0).ranks == 3);
  CHECK_FALSE(options_from("-l -no-tag-output a").tag_output);
  CHECK(options_from("--tag-output --no-tag-output --tag-output a").tag_output);
  CHECK(options_from("--nic lo --no-nic --nic eth0 a").nics == Words{"eth0"});
}

TEST_CASE("two dashes end the flags") {
  CHECK(options_from("-np 2 -- -v -- a").programs.at(0).argv == Words{"-v", "--", "a"});
}

TEST_CASE("a missing or needless value is refused, with the flag as it was typed") {
  const std::pair<const char*, const char*> cases[] = {
      {"-v -wdir", "-wdir needs a value"},
      {"--wdir= a b", "--wdir needs a value"},
      {"--mpi-args=-N 2 a", "-N needs a value"},
      {"-verbose=true a", "-verbose takes no value"},
      {"--no-nic= a", "--no-nic takes no value"}};
  for (const auto& [line, message] : cases) CHECK_THROWS_WITH(options_from(line), message);
  CHECK_THROWS_WITH(parse_options({"--wdir", "", "a"}), "--wdir needs a value");
  CHECK_THROWS_WITH(options_from("-vV a"), Mentions("unknown option '-vV'"));
}
