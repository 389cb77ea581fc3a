#include "agent/inspection/watched_process.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("a debugger's pause neither ages a wait nor counts in the pace") {
  auto* const log =
      static_cast<WatchLog*>(mmap(nullptr, sizeof(WatchLog) + sizeof(WatchTraffic),
                                  PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  WatchedProcess process(log, getpid(), 1);
  log->groups_used = 1;
  log->wait = {.serial = 2, .state = watch_blocked};
  const auto age_after_ticks = [&](int ticks) {
    for (int i = 0; i < ticks; ++i) process.tick({});
    return process.summary().waits.at(0).longest;
  };
  const auto waited_until = [&](Duration end, Duration total) {
    log->pace = {.first_wait_ended = 1, .last_wait_ended = end / 1ns, .waited = total / 1ns};
  };

  waited_until(10s, 5s);
  CHECK(age_after_ticks(5) == 1s);
  process.pause(true);
  CHECK(age_after_ticks(100) == 1s);
  process.pause(false);
  CHECK(age_after_ticks(4) == 2s);
  CHECK_FALSE(process.pace());

  waited_until(100s, 95s);
  process.tick({});
  waited_until(110s, 96s);
  CHECK(process.pace().value().waited == Pace::whole / 10);
}
