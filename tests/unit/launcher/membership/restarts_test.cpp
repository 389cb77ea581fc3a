#include "launcher/membership/restarts.hpp"

#include "common/error.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/supervised_job.hpp"

using namespace xrun;

TEST_CASE("restarts are counted, and the last failure's status is the job's") {
  SupervisedJob job("-H a --max-restarts 2");
  for (const int attempt : {1, 2}) {
    job.fail_on("a");
    CHECK(job.said.back() ==
          fmt::format("restart {} of 2: rank 0 on a exited with status 7", attempt));
    CHECK(job.plan().launch.attempt == attempt);
  }
  job.finish("a", 9);
  CHECK(job.supervisor.status() == 9);
  CHECK(job.said.back() == "giving up after 2 restarts (--max-restarts)");
}

TEST_CASE("the first reason against a restart is told, unless the user knows why") {
  SupervisedJob job("-H a --max-restarts 1");
  job.supervisor.rule_out_restart("first");
  job.supervisor.rule_out_restart("second");
  const bool user_knows = GENERATE(false, true);
  if (user_knows) job.supervisor.restarts().rule_out_silently();
  job.fail_on("a");
  CHECK(job.has_ended);
  CHECK(job.said.back() ==
        (user_knows ? "rank 0 on a exited with status 7" : "not restarting: first"));
}

TEST_CASE("restarts that fail at once back off, until one lasts") {
  SupervisedJob job("-H a --max-restarts 100");
  const auto pause_after = [&](Duration length) {
    const int before = job.attempts;
    job.fail_on("a", length);
    Duration pause = 0s;
    for (; job.attempts == before; pause += 100ms) job.wait(100ms);
    return pause;
  };
  for (const Duration pause : {0ms, 100ms, 200ms, 400ms, 800ms, 1600ms, 3200ms, 6400ms})
    CHECK(pause_after(1s) == pause);
  CHECK(pause_after(1s) == 10s);
  CHECK(pause_after(1s) == 10s);
  CHECK(pause_after(3s) == 0s);
  CHECK(pause_after(1s) == 0s);
}

TEST_CASE("a job that needs every host ends as xrun's failure when one is lost") {
  SupervisedJob job("-H a,b --max-restarts 3");
  job.lose_and_wait("b");
  CHECK(job.supervisor.status() == exit_status::own_failure);
  CHECK(job.said.back() ==
        "not restarting: lost contact with the agent on b: gone; only --min-np "
        "or --spare-nodes goes on without a host");
}

TEST_CASE("with --min-np the other hosts close ranks, and their agents keep their ids") {
  SupervisedJob job("-H a:2,b:2,c:3,d:1 --min-np 3");
  job.lose_and_wait("b");
  CHECK(job.said.back() ==
        "restart without b, on 6 ranks (--min-np): lost contact with the agent on b: gone");
  CHECK(job.layout() == "a a c c c d");
  CHECK(job.plan().launch.agents == std::vector{AgentId{0}, AgentId{2}, AgentId{3}});
  CHECK(job.plan().launch.programs[0].ranks == 6);
  job.lose_and_wait("c");
  CHECK(job.layout() == "a a d");
  job.lose_and_wait("d");
  CHECK(job.supervisor.status() == exit_status::own_failure);
  CHECK(job.said.back() == "cannot go on without d: that leaves 2 ranks, and --min-np is 3");
}

TEST_CASE("a job does not go on if one of its programs would have no rank") {
  SupervisedJob job("-H a:1,b:2 --min-np 1 -np 1 server : -np 2");
  job.lose_and_wait("a");
  CHECK(job.said.back() == "cannot go on without a: that leaves no rank of 'server'");
}

TEST_CASE("a new rank 0 gets the ports that its own host holds") {
  SupervisedJob job(GENERATE("-H a,b --min-np 1", "-H a,b --spare-nodes 1"));
  CHECK(job.plan().launch.master_port == 1);
  job.lose_and_wait("a");
  CHECK(job.plan().launch.master_port == 1001);
  CHECK(job.plan().launch.frameworks.jax_port == 1002);
}

TEST_CASE("a host that was lost after its ranks had ended does not excuse another's failure") {
  const int restarts = GENERATE(0, 1);
  SupervisedJob job(fmt::format("-H a,b --min-np 1 --max-restarts {}", restarts));
  job.finish("b", 0);
  job.lose("b");
  job.finish("a", 7);
  CHECK(job.attempts == 1 + restarts);
  CHECK(job.supervisor.status() == (restarts == 0 ? 7 : 0));
  CHECK(job.layout() == (restarts == 0 ? "a b" : "a"));
}

TEST_CASE("a job whose agents were all signalled keeps the signal's status") {
  SupervisedJob job("-H a,b --min-np 1");
  for (const char* host : {"a", "b"}) job.hear(host, AgentSignalled{job.id(host), SIGTERM});
  job.wind_down();
  CHECK(job.has_ended);
  CHECK(job.supervisor.status() == 143);
}

TEST_CASE("a spare takes over the rank numbers of a lost host, until none is left") {
  SupervisedJob job("-H a:2,b:2,c:2,d:2 --map-by node --spare-nodes 1");
  REQUIRE(job.layout() == "a b c a b c");
  job.lose_and_wait("b");
  CHECK(job.layout() == "a d c a d c");
  CHECK(job.said.back() == "restart with d in place of b: lost contact with the agent on b: gone");
  job.lose_and_wait("d");
  CHECK(job.said.back() == "cannot go on without d: no spare is left that could take over");
  CHECK(job.supervisor.status() == exit_status::own_failure);
}

TEST_CASE("a spare that is too small is passed over, and a lost one disturbs nothing") {
  SupervisedJob job("-H a:1,b:2,c:2,d:1,e:2 --spare-nodes 3");
  job.lose("c");
  CHECK(job.said.back() == "going on without the spare c: lost contact with the agent on c: gone");
  CHECK(job.count_sent(Stop::type) == 0);
  job.lose_and_wait("b");
  CHECK(job.layout() == "a e e");
}

TEST_CASE("only a host that is blamed twice running gives way to a spare") {
  SupervisedJob job("-H a,b,c --spare-nodes 1 --max-restarts 9");
  for (const char* host : {"a", "b", "a", "b"}) job.fail_on(host);
  CHECK(job.layout() == "a b");
  job.fail_on("b");
  CHECK(job.layout() == "a c");
  CHECK(job.said.back() ==
        "restart 5 of 9 with c in place of b: b was blamed twice running: rank "
        "1 on b exited with status 7");
  job.fail_on("c");
  job.fail_on("c");
  CHECK(job.layout() == "a c");
  CHECK(job.attempts == 8);
}

TEST_CASE("a job starts without hosts that fail to come up only if enough remain") {
  SupervisedJob job("-H a,b,c,d --spare-nodes 1 --min-np 2", false);
  CHECK(job.supervisor.go_without({0, 1}, "they are down"));
  CHECK_FALSE(job.supervisor.go_without({2}, "it is down"));
  job.start();
  CHECK(job.layout() == "d c");
  CHECK(job.plan().launch.attempt == 0);
}

TEST_CASE("the less a lost host can know of its loss, the longer its ranks are waited for") {
  CHECK(time_for_lost_ranks_to_end(LinkEnd::closed, 30s) == 3s);
  CHECK(time_for_lost_ranks_to_end(LinkEnd::silent, 30s) == 6s);
  CHECK(time_for_lost_ranks_to_end(LinkEnd::broken, 30s) == 36s);
  CHECK_FALSE(time_for_lost_ranks_to_end(LinkEnd::broken, 0s));
}
