#include "scheduler_adapters/hosts/folded_hosts.hpp"
#include "scheduler_adapters/hosts/hostlist.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("a list of hosts too long for one argument is folded as Slurm reads it") {
  CHECK(hosts_as_one_word({"n1", "n2"}) == "n1,n2");
  const std::string folded = "gpu[000001-009000,009002-012500]";
  CHECK(hosts_as_one_word(expand_hostlist(folded, "the test")) == folded);
}
