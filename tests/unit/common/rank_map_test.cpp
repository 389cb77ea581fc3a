#include "common/rank_map.hpp"

#include <algorithm>
#include <random>

#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("any rank map survives its compact form") {
  std::mt19937 engine(1);
  for (int round = 0; round < 200; ++round) {
    const int nodes = 1 + static_cast<int>(engine() % 6);
    std::vector<int> node_of;
    for (int node = 0; node < nodes; ++node) node_of.insert(node_of.end(), 1 + engine() % 4, node);
    if (round % 2 == 1) std::shuffle(node_of.begin(), node_of.end(), engine);
    const RankMap map = RankMap::from_blocks(RankMap(node_of).blocks());
    REQUIRE(map.size() == std::ssize(node_of));
    for (int rank = 0; rank < map.size(); ++rank) {
      REQUIRE(map.node_of(rank) == node_of[rank]);
      REQUIRE(map.ranks_on(node_of[rank])[map.local_rank(rank)] == rank);
    }
  }
}

TEST_CASE("a regular rank map is one block, and an absurd one is refused") {
  CHECK(RankMap::from_blocks({{0, 1000, 8, 1}}).blocks().size() == 1);
  CHECK(RankMap::from_blocks({{0, 1000, 1, 8}}).blocks().size() == 1);
  CHECK_THROWS(RankMap::from_blocks({{0, 1'000'000, 1'000'000, 1'000'000}}));
  CHECK_THROWS(RankMap::from_blocks({{3, 1, 1, 1}}));
}
