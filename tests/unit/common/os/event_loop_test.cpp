#include "common/os/event_loop.hpp"
#include "unit/catch.hpp"

using namespace xrun;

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
