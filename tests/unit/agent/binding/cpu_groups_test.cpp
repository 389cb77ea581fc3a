#include "agent/binding/cpu_binding.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("neighbouring ranks share a CPU group when there are too few") {
  const std::vector<CpuList> sockets = {{0, 1}, {2, 3}};
  CHECK(bind_ranks(sockets, 1) == std::vector<CpuList>{{0, 1}});
  CHECK(bind_ranks(sockets, 4) == std::vector<CpuList>{{0, 1}, {0, 1}, {2, 3}, {2, 3}});
  CHECK(bind_ranks({}, 2) == std::vector<CpuList>{{}, {}});
}
