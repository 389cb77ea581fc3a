#include "common/rank_set.hpp"

#include <algorithm>
#include <random>
#include <set>

#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("a set of ranks behaves like a plain set") {
  constexpr int size = 40;
  std::mt19937 random(GENERATE(range(1, 50)));
  RankSet sets[2];
  std::set<int> plain[2];
  for (auto count = random() % 80; count > 0; --count) {
    const int rank = static_cast<int>(random() % size);
    sets[count % 2].add(rank);
    plain[count % 2].insert(rank);
  }
  std::vector<int> either, both, only_first;
  std::ranges::set_union(plain[0], plain[1], std::back_inserter(either));
  std::ranges::set_intersection(plain[0], plain[1], std::back_inserter(both));
  std::ranges::set_difference(plain[0], plain[1], std::back_inserter(only_first));
  CHECK(sets[0].within(sets[1]).list() == both);
  CHECK(sets[0].without(sets[1]).list() == only_first);
  sets[0].add(sets[1]);
  CHECK(sets[0].list() == either);
  CHECK(sets[0].size() == std::ssize(either));
  CHECK(sets[0].is_within(size));
  CHECK(sets[0].contains(7) == std::ranges::binary_search(either, 7));
}
