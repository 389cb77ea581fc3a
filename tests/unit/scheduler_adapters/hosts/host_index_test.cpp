#include "scheduler_adapters/hosts/host_index.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("a short name matches its qualified form, but domains and addresses differ") {
  CHECK(same_host("N1", "n1.example"));
  CHECK_FALSE(same_host("n1.a.example", "n1.b.example"));
  CHECK_FALSE(same_host("10", "10.0.0.1"));
}
