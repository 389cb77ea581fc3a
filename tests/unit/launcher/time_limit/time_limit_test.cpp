#include <csignal>

#include "launcher/time_limit/countdown.hpp"
#include "launcher/time_limit/requeue.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("ranks are warned, stopped and killed in that order, and always get time to work") {
  for (const Duration lead : {1s, 30s, 120s, 3600s}) {
    for (const Duration grace : {0s, 10s, 600s}) {
      for (const Duration span : {2s, 60s, 120s, 86400s}) {
        const Countdown countdown = plan_countdown(lead, grace, span);
        CHECK(countdown.warn == (lead < span ? lead : span / 2));
        CHECK(countdown.stop <= countdown.warn / 2);
        CHECK(countdown.kill <= countdown.stop);
        CHECK(countdown.kill > 0s);
      }
    }
  }
}

TEST_CASE("with no signal, ranks are stopped in time for their whole grace period") {
  const Countdown countdown = plan_countdown(std::nullopt, 5min, 1h);
  CHECK(countdown.warn == countdown.stop);
  CHECK(countdown.stop - countdown.kill == 5min);
}

TEST_CASE("a job runs again only if its limit or preemption has cut it short") {
  using Ranks = RunHistory::Ranks;
  using State = JobStanding::State;
  const auto requeues = [](const RunHistory& run, State state) {
    return decide_on_requeue(run, {.state = state}, 1).requeues;
  };
  CHECK(requeues({Ranks::warned}, State::running));
  CHECK(requeues({Ranks::warned}, State::unknown));
  CHECK_FALSE(requeues({Ranks::not_warned}, State::running));
  CHECK_FALSE(requeues({Ranks::warned}, State::cancelled));
  CHECK_FALSE(requeues({Ranks::warned}, State::requeued));  // as by Lightning
  CHECK_FALSE(requeues({.ranks = Ranks::warned, .fatal_signal = SIGUSR1}, State::running));
  CHECK_FALSE(requeues({.ranks = Ranks::warned, .ending_signal = SIGTERM}, State::running));
  for (const State state : {State::preempted, State::evicted}) {
    CHECK(requeues({.ending_signal = SIGTERM}, state));
    CHECK_FALSE(requeues({.ending_signal = SIGINT}, state));
    CHECK_FALSE(requeues({Ranks::ended_by_themselves}, state));
  }
}
