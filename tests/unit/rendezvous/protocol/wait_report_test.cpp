#include "rendezvous/protocol/wait_report.hpp"

#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("one report of a wait gives both the warning and the failure") {
  WaitReport wait{.awaited = "rank 2",
                  .until = WaitReport::Until::it_calls,
                  .call = "f",
                  .waited = 10s,
                  .setting = "--limit"};
  CHECK(wait.as_status() == "waiting for rank 2 to call f");
  CHECK(wait.as_warning() == "still waiting for rank 2 to call f after 10 s");
  CHECK(wait.as_failure() == "gave up after 10 s (--limit) waiting for rank 2 to call f");

  wait.until = WaitReport::Until::it_finishes;
  wait.waiter = "rank 0";
  CHECK(wait.as_warning() == "rank 0 has waited 10 s for rank 2 in f");
  CHECK(wait.as_failure() == "rank 0 has waited 10 s for rank 2 in f (--limit)");

  wait = {.awaited = "rank 2",
          .until = WaitReport::Until::it_answers,
          .detail = "it is stopped",
          .setting = "its limit"};
  CHECK(wait.as_warning() == "still waiting for rank 2 to answer; it is stopped");
  CHECK(wait.as_failure() == "gave up at its limit waiting for rank 2 to answer; it is stopped");
}

TEST_CASE("ranks are named with the hosts that are known, each once") {
  CHECK(name_ranks({1, 2, 3}, [](int rank) { return rank < 3 ? "b" : "a"; }) ==
        "ranks 1-3 on b, a");
  CHECK(name_ranks({4}, [](int) { return ""; }) == "rank 4");
  CHECK(name_ranks({0, 2, 4, 6}, {"a"}, 4) == "ranks 0,2,... (4 in all) on a");
}
