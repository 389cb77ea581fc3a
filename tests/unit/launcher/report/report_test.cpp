#include <random>

#include "launcher/report/last_words.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

// `percent_waiting` gives each rank's share for each interval.
ActivityGrid grid_of(int ranks, Duration time, Duration interval,
                     const std::function<int(int rank, Duration)>& percent_waiting) {
  ActivityGrid grid(ranks);
  for (Duration from{}; from < time; from += interval) {
    for (int rank = 0; rank < ranks; ++rank)
      grid.add(from,
               {rank, Doing::running, interval, interval * percent_waiting(rank, from) / 100});
  }
  return grid;
}

// As PyTorch's sampler sees them: every half second, a rank is found waiting or not.
ActivityGrid sampled_grid(int ranks, Duration time, unsigned seed,
                          const std::function<unsigned(int rank)>& percent_waiting) {
  std::mt19937 random(seed);
  return grid_of(ranks, time, 50ms, [&](int rank, Duration from) {
    const bool looks = (from / 50ms + rank) % 10 == 0;
    return looks && random() % 100 < percent_waiting(rank) ? 1000 : 0;
  });
}

std::vector<int> blamed_in(const ActivityGrid& grid) {
  std::vector<int> ranks;
  for (const Holdup& holdup : find_holdups(grid).ranks) ranks.push_back(holdup.rank);
  return ranks;
}

int64_t time_spent(const ActivityGrid& grid, int rank, Doing doing) {
  int64_t sum = 0;
  for (int column = 0; column < grid.columns(); ++column) sum += grid.at(rank, column).of(doing);
  return sum;
}

}  // namespace

TEST_CASE("a grid of a week has few columns, and loses no time in merging them") {
  const ActivityGrid grid = grid_of(2, 7 * 24h, 1min, [](int rank, Duration) { return 30 * rank; });
  CHECK((grid.columns() > 256 && grid.columns() <= 512));
  CHECK(time_spent(grid, 0, Doing::running) == 7 * 24h / 1ms);
  CHECK(time_spent(grid, 1, Doing::waiting) == 7 * 24h / 1ms * 3 / 10);
  CHECK(std::abs(grid.at(1, 100).percent(Doing::waiting) - 30) <= 1);
}

TEST_CASE("a wait that is reported in arrears is put where it happened") {
  const ActivityGrid grid =
      grid_of(1, 1s, 50ms, [](int, Duration from) { return from == 500ms ? 400 : 0; });
  for (int column = 0; column < grid.columns(); ++column)
    CHECK(grid.at(0, column).percent(Doing::waiting) == (column >= 7 && column <= 10 ? 100 : 0));
  CHECK(grid.lump() == 200ms);
}

TEST_CASE("activity that cannot be is refused") {
  ActivityGrid grid(2);
  CHECK_THROWS_AS(grid.add(0s, {2, Doing::running, 1s}), ProtocolError);
  CHECK_THROWS_AS(grid.add(0s, {0, Doing{6}, 1s}), ProtocolError);
  CHECK_THROWS_AS(grid.add(-1s, {0, Doing::running, 1s}), ProtocolError);
  CHECK_THROWS_AS(grid.add(0s, {0, Doing::running, Duration::max()}), ProtocolError);
  CHECK_THROWS_AS(grid.add(0s, {0, Doing::running, 1s, -1s}), ProtocolError);
}

TEST_CASE("the rank that does not wait is the one that is waited for") {
  const int ranks = GENERATE(2, 3, 8);
  const Holdups holdups = find_holdups(
      grid_of(ranks, 10s, 50ms, [](int rank, Duration) { return rank == 1 ? 10 : 70; }));
  REQUIRE(holdups.ranks.size() == 1);
  CHECK((holdups.ranks[0].rank == 1 && holdups.ranks[0].lost == 6s));
  CHECK((holdups.heat[9][1] == 60 && holdups.heat[9][0] <= 0));
}

TEST_CASE("a slow rank that changes is followed, even between two ranks") {
  const int ranks = GENERATE(2, 8);
  const Holdups holdups = find_holdups(grid_of(ranks, 10s, 50ms, [](int rank, Duration from) {
    return rank == (from < 3s ? 0 : 1) ? 0 : 80;
  }));
  REQUIRE(holdups.ranks.size() == 2);
  const auto facts = [](const Holdup& each) {
    return std::tuple(each.rank, each.lost, each.from, each.to);
  };
  CHECK(facts(holdups.ranks[0]) == facts({1, 5600ms, 3s, 10s}));
  CHECK(facts(holdups.ranks[1]) == facts({0, 2400ms, 0s, 3s}));
}

TEST_CASE("half of the ranks can be slow, as one of two nodes") {
  CHECK(blamed_in(grid_of(4, 10s, 50ms, [](int rank, Duration) { return rank < 2 ? 60 : 0; })) ==
        std::vector{2, 3});
}

TEST_CASE("nobody is blamed for waits that all share, for a rank that idles, or for chance") {
  CHECK(blamed_in(grid_of(8, 10s, 50ms, [](int, Duration) { return 90; })).empty());
  CHECK(
      blamed_in(grid_of(8, 10s, 50ms, [](int rank, Duration) { return rank ? 0 : 100; })).empty());
  for (unsigned seed = 0; seed < 10; ++seed) {
    CAPTURE(seed);
    CHECK(blamed_in(sampled_grid(4, 1min, seed, [](int) { return 40; })).empty());
    CHECK(blamed_in(sampled_grid(4, 1min, seed, [](int rank) { return rank == 2 ? 5 : 60; })) ==
          std::vector{2});
  }
}

TEST_CASE("a rank whose calls are not seen is blamed only while the others wait for it to join") {
  const auto blamed_while = [](Doing others, Duration waited) {
    ActivityGrid grid(3);
    for (Duration from{}; from < 5s; from += 50ms) {
      for (const int rank : {0, 1}) grid.add(from, {rank, others, 50ms, waited});
      grid.add(from, {2, Doing::before_init, 50ms});
    }
    return blamed_in(grid);
  };
  CHECK(blamed_while(Doing::in_init, 0s) == std::vector{2});
  CHECK(blamed_while(Doing::running, 50ms).empty());
}

TEST_CASE("a rank that is stopped inside a call is waited for, and one that has ended is not") {
  ActivityGrid grid(4);
  for (Duration from{}; from < 5s; from += 50ms) {
    for (const int rank : {0, 1, 2})
      grid.add(from, {rank, rank == 1 ? Doing::stopped : Doing::running, 50ms, 50ms});
  }
  grid.add(0s, {3, Doing::running, 50ms});
  CHECK(blamed_in(grid) == std::vector{1});
}

TEST_CASE("the history of many attempts stays small, and keeps the latest whole") {
  constexpr int ranks = 2000;
  History history;
  for (int attempt = 0; attempt < 30; ++attempt) {
    history.begin_world(0, ranks);
    history.add(0, {0s, {{5, Doing::running, 2s, 0s, "five"}, {6, Doing::running, 2s, 0s, "six"}}});
    history.world(0).culprit = 5;
  }
  int cells = 0;
  for (const auto& [id, world] : history.worlds())
    cells += world.grid ? world.grid->columns() * ranks : 0;
  CHECK(cells < 600'000);
  CHECK(history.world(0).grid->columns() == 40);
  CHECK(history.world(0).output.size() == 2);
  CHECK(history.worlds().at({28, 0}).grid);
  CHECK(history.worlds().at({0, 0}).output == std::map<int, std::string>{{5, "five"}});
}

TEST_CASE("output is shown as a terminal would leave it") {
  CHECK(shown_tail("\x1b[1;31mred\x1b[0m\r\n 10%\r100%\r\n\x1b]8;;x\x1b\\link\x1b]0;t\a") ==
        "red\n100%\nlink");
  std::string tail;
  for (int line = 0; line < 100; ++line) add_to_tail(tail, std::string(999, 'x') + "\n");
  CHECK(tail.size() == RankActivity::most_output);
  CHECK(shown_tail(tail).size() == 3999);
}

TEST_CASE("a string gets into markup only as text") {
  CHECK(html("<p>{}{}</p>", "<b a=\"&\">\xff", html("<br>")).source ==
        "<p>&lt;b a=&quot;&amp;&quot;&gt;\\xff<br></p>");
  CHECK(fill_in("{{a}}{{b}}", {{"a", {"{{b}}"}}, {"b", {"2"}}}) == "{{b}}2");
}
