#include "unit/catch.hpp"
#include "unit/launcher/doctor/examined_hosts.hpp"

using namespace xrun;

TEST_CASE("a few hosts call all others, and many call a sample") {
  CHECK(doctor::positions_to_call(1, 4) == std::set{0, 2, 3});
  CHECK(doctor::positions_to_call(0, 32).size() == 31);
  CHECK(doctor::positions_to_call(0, 33) == std::set{1, 2, 4, 8, 16, 17, 25, 29, 31, 32});
}

TEST_CASE("any address joins a pair of hosts, until the job has picked one") {
  ExaminedHosts hosts("-H a,b");
  hosts.call(0, 1, "10.1.0.2", "no answer");
  hosts.call(0, 1, "10.0.0.2");
  CHECK(doctor::broken_pairs(hosts.found).empty());

  hosts.found.allreduce_nodes = {0, 1};
  hosts.add(1, doctor::JobAddress{"ib0", "10.1.0.2"});
  const std::vector<doctor::BrokenPair> pairs = doctor::broken_pairs(hosts.found);
  REQUIRE(pairs.size() == 1);
  CHECK(pairs[0].reason == "10.0.0.2: reached; 10.1.0.2: no answer; ranks use 10.1.0.2");

  hosts.found.hosts[1].job.failed = true;  // which is reported by itself
  CHECK(doctor::broken_pairs(hosts.found).empty());
}

TEST_CASE("the host with a part in most broken pairs is left out first") {
  CHECK(doctor::nodes_behind({{0, 1}, {2, 1}, {1, 3}, {4, 5}}) == std::vector{1, 5});
}
