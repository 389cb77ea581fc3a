#include "agent/inspection/metering.hpp"

#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("a wait clock counts finished waits and those under way, however long the host is up") {
  const Duration uptime = GENERATE(0h, 24h, 24h * 417, 24h * 5000);
  const auto mark = [&](Duration time) { return wait_clock_mark((uptime + time) / 1ns); };
  uint64_t clock = 0;
  const auto waited_at = [&](Duration time) {
    RankStatus status;
    add_to_meter(status, 0, clock, Clock::time_point(uptime + time));
    return status.meter.value().waited;
  };
  CHECK(waited_at(1s) == 0s);
  clock += mark(1s);
  CHECK(waited_at(3s) == 2s);
  CHECK(waited_at(999ms) == 0s);  // the reader's clock was read first
  clock += mark(4s);
  CHECK(waited_at(5s) == 5s);
  clock -= mark(6s);
  clock -= mark(6s);
  CHECK(waited_at(1h) == 7s);
  clock += wait_clock_span(1s / 1ns);
  CHECK(waited_at(2h) == 8s);
}
