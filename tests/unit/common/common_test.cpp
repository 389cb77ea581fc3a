#include <random>

#include "common/net/port_range.hpp"
#include "common/net/socket.hpp"
#include "common/os/event_loop.hpp"
#include "common/os/process.hpp"
#include "common/os/program_output.hpp"
#include "common/rank_map.hpp"
#include "common/text/duration.hpp"
#include "common/text/text.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("durations take units, and never round down to 'off'") {
  CHECK(parse_duration("90") == 90s);
  CHECK(parse_duration("1.5s") == 1500ms);
  CHECK(parse_duration("5m") == 5min);
  CHECK(parse_duration("1h") == 1h);
  CHECK(parse_duration("0") == 0s);
  CHECK(parse_duration("0.00001") == 1ms);
  for (const char* bad : {"", "s", "-1", "5x", "nan", "inf", "1e3", "99999999999999999999h"}) {
    CAPTURE(bad);
    CHECK_FALSE(parse_duration(bad));
  }
}

TEST_CASE("a number is digits alone, within its bounds") {
  CHECK(parse_int("007", 0, 10) == 7);
  for (const char* bad : {"", "+1", "-0", " 1", "1x", "11", "99999999999"}) {
    CAPTURE(bad);
    CHECK_FALSE(parse_int(bad, 0, 10));
  }
}

TEST_CASE("messages fold ranges and escape control bytes") {
  CHECK(fold_numbers({0, 1, 2, 3, 8, 10, 11}) == "0-3,8,10-11");
  CHECK(quote("a\x1b\n") == "'a\\x1b\\x0a'");
}

TEST_CASE("a shell word reaches the program unchanged") {
  const std::string text = "a b'c\"$HOME `id` \\ !x ; * \n\xff";
  CHECK(capture_output({"sh", "-c", "printf %s " + shell_word(text)}, {}, 30s) == text);
}

TEST_CASE("capturing gives nothing for a program that fails, is missing or is late") {
  CHECK_FALSE(capture_output({"false"}, {}, 30s));
  CHECK_FALSE(capture_output({"no-such-program"}, {}, 30s));
  CHECK_FALSE(capture_output({"sleep", "100"}, {}, 20ms));
}

TEST_CASE("addresses of both families are parsed and masked") {
  CHECK(IpAddress::parse("10.77.3.9")->network(22).text() == "10.77.0.0");
  CHECK(IpAddress::parse("fd00:1:2:3::9")->network(48).text() == "fd00:1:2::");
  CHECK(IpAddress::parse("127.0.1.1")->is_loopback());
  CHECK(IpAddress::parse("fe80::1")->is_v6_link_local());
  CHECK_FALSE(IpAddress::parse("node1"));
}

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

TEST_CASE("a timer that is destroyed, cancelled or restarted does not fire") {
  const EventLoop loop;
  std::string fired;
  Timer first(loop);
  auto destroyed = std::make_unique<Timer>(loop);
  Timer cancelled(loop);
  Timer restarted(loop);
  first.start(-1ms, [&] {
    destroyed.reset();
    cancelled.cancel();
    restarted.start(1ms, [&] {
      fired += "new";
      loop.stop();
    });
  });
  for (Timer* timer : {destroyed.get(), &cancelled, &restarted}) {
    timer->start(0ms, [&] { fired += "old"; });
  }
  loop.run();
  CHECK(fired == "new");
}

TEST_CASE("a tick comes at a multiple of its period since the loop was made") {
  const Clock::time_point before = Clock::now();
  const EventLoop loop;
  Timer timer(loop);
  timer.start_at_next_tick(20ms, [&] { timer.start_at_next_tick(20ms, [&] { loop.stop(); }); });
  loop.run();
  CHECK(Clock::now() - before >= 40ms);
}

TEST_CASE("a port range takes a dash, a colon or one port") {
  for (const char* text : {"50000-50100", "50000:50100"}) {
    const PortRange range = parse_port_range(text).value();
    CHECK((range.first == 50000 && range.last == 50100));
  }
  CHECK(parse_port_range("80").value().last == 80);
  for (const char* text : {"", "2-1", "0-5", "1-65536", "1-"}) CHECK_FALSE(parse_port_range(text));
}
