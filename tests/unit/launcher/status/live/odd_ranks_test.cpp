#include "launcher/status/live/odd_ranks.hpp"

#include <map>
#include <random>

#include "unit/catch.hpp"

using namespace xrun;

namespace {

using Oddities = std::map<int, Oddity>;

std::vector<RankReading> alike_ranks(int count) {
  const Figures usual{100, 4e9, 95, 3e10, 20, 0.5};
  return {static_cast<size_t>(count), {.phase = RankPhase::joined, .figures = usual}};
}

Oddities odd_among(const std::vector<OddRank>& ranks) {
  Oddities odd;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (ranks[rank].oddity != Oddity::none) odd[rank] = ranks[rank].oddity;
  }
  return odd;
}

Oddities after_two_readings(const std::vector<RankReading>& ranks) {
  return odd_among(find_odd_ranks(ranks, find_odd_ranks(ranks, {})));
}

}  // namespace

TEST_CASE("each way of being odd is found, and the gravest is named") {
  std::vector<RankReading> ranks = alike_ranks(20);
  ranks[1].figures.waiting_share = 0.02;
  ranks[1].figures.cpu_percent = 400;
  ranks[2].figures.cpu_percent = 20;
  ranks[3].figures.memory_bytes = 9e9;
  ranks[4].figures.calls_per_second = 2;
  ranks[5].figures.gpu_percent = 10;
  ranks[6].phase = RankPhase::finalized;
  ranks[7] = read_rank({.end = ProcessEnd{.code = 1}}, true);
  ranks[8] = read_rank({.phase = RankPhase::joined, .state = 'T'}, true);
  ranks[9] = read_rank({.phase = RankPhase::unknown}, true);
  ranks[10] = read_rank({.phase = RankPhase::joined}, true);
  ranks[11] = read_rank({.phase = RankPhase::in_fence}, false);
  using enum Oddity;
  CHECK(odd_among(find_odd_ranks(ranks, {})) ==
        Oddities{{7, failed}, {8, stopped}, {9, silent_host}});
  CHECK(after_two_readings(ranks) == Oddities{{1, waits_less},
                                              {2, less_cpu},
                                              {3, more_memory},
                                              {4, fewer_calls},
                                              {5, less_gpu},
                                              {6, other_phase},
                                              {7, failed},
                                              {8, stopped},
                                              {9, silent_host},
                                              {10, awaited}});
}

TEST_CASE("of two halves, only the one that does not wait is odd") {
  std::vector<RankReading> ranks = alike_ranks(2);
  ranks[0].figures.memory_bytes = 9e9;
  CHECK(after_two_readings(ranks).empty());
  ranks[1].figures.waiting_share = 0.1;
  CHECK(after_two_readings(ranks) == Oddities{{1, Oddity::waits_less}});
  ranks[1].program = 1;
  CHECK(after_two_readings(ranks).empty());
}

TEST_CASE("ranks that differ widely by nature are not odd") {
  std::vector<RankReading> stages = alike_ranks(16);
  for (int rank = 0; rank < 16; ++rank) stages[rank].figures.memory_bytes = (1 + rank) * 1e9;
  CHECK(after_two_readings(stages).empty());
}

TEST_CASE("noise, a spike and a rank at the margin move no row") {
  std::mt19937 random(17);
  std::uniform_real_distribution<double> noise(-0.03, 0.03);
  std::vector<RankReading> ranks = alike_ranks(64);
  ranks[5].figures.waiting_share = 0.1;
  std::vector<OddRank> odd = find_odd_ranks(ranks, find_odd_ranks(ranks, {}));
  for (int reading = 0; reading < 200; ++reading) {
    ranks = alike_ranks(64);
    for (RankReading& rank : ranks) rank.figures.waiting_share = 0.5 + noise(random);
    ranks[5].figures.waiting_share = 0.35 + noise(random);
    ranks[10 + reading % 50].figures.cpu_percent = 0;
    odd = find_odd_ranks(ranks, odd);
    REQUIRE(odd_among(odd) == Oddities{{5, Oddity::waits_less}});
  }
  ranks = alike_ranks(64);
  CHECK(odd_among(find_odd_ranks(ranks, find_odd_ranks(ranks, odd))).empty());
}
