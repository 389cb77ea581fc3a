#include "launcher/job/supervisor.hpp"

#include "common/error.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/supervised_job.hpp"

using namespace xrun;

TEST_CASE("the next attempt starts only when every node has finished the last") {
  SupervisedJob job("-H a,b --max-restarts 1");
  job.finish("a", 7);
  job.wait(1h);
  CHECK(job.attempts == 1);
  job.finish("b", 143);
  CHECK(job.attempts == 2);
  CHECK(job.said.back() == "restart 1 of 1: rank 0 on a exited with status 7");
  job.finish("a", 0);
  job.finish("b", 0);
  CHECK(job.has_ended);
  CHECK(job.supervisor.status() == 0);
}

TEST_CASE("a timer of one attempt does not fire in the next") {
  SupervisedJob job("-H a,b --max-restarts 1");
  std::vector<int> fired;
  job.supervisor.after(5s, [&] { fired.push_back(0); });
  job.fail_on("a", 0s);
  job.supervisor.after(5s, [&] { fired.push_back(1); });
  job.wait(1min);
  CHECK(fired == std::vector{1});
}

TEST_CASE("a restart waits until the ranks of a lost host must be gone") {
  SupervisedJob job("-H a,b --min-np 1 --heartbeat-timeout 30");
  job.lose("b", LinkEnd::broken);
  job.finish("a", 143);
  CHECK(job.said.back() == "waiting 36 s for b to notice and end its ranks (--heartbeat-timeout)");
  job.wait(35s);
  CHECK(job.attempts == 1);
  job.wait(1s);
  CHECK(job.attempts == 2);
  CHECK(job.layout() == "a");
}

TEST_CASE("a job that is ended during that wait ends at once") {
  SupervisedJob job("-H a,b --min-np 1");
  job.lose("b", LinkEnd::broken);
  job.finish("a", 143);
  REQUIRE_FALSE(job.has_ended);
  job.supervisor.end(130, "ending the job on SIGINT", SIGINT);
  CHECK(job.has_ended);
  job.wait(1h);
  CHECK(job.attempts == 1);
}

TEST_CASE("a program that cannot be run is not restarted, even if a rank failed first") {
  SupervisedJob job("-H a,b --max-restarts 5");
  job.finish("a", 1);
  job.hear("b", Failure{exit_status::not_found, "cannot run 'train' on b"});
  job.hear("b", AttemptDone{});
  CHECK(job.has_ended);
  CHECK(job.said.back() == "not restarting: cannot run 'train' on b");
}

TEST_CASE("a host that joins ends the attempt with a signal, and costs no restart") {
  SupervisedJob job("-H a:2,b:2 -np 2 --max-np 7");
  REQUIRE(job.layout() == "a a b b");
  job.arrive("c", 2);
  job.arrive("d", 2);
  job.wait(1s);
  CHECK(job.said.back() ==
        "c, d can join; the ranks get SIGTERM, and 10 s to save their work (--grace)");
  CHECK(job.count_sent(Stop::type) == 1);
  job.finish("a", 0);
  job.finish("b", 0);
  CHECK(job.said.back() == "restart with c, d, on 7 ranks");
  CHECK(job.layout() == "a a b b c c d");

  job.lose_and_wait("a");
  CHECK(job.layout() == "b b c c d d");
}

TEST_CASE("a job is not disturbed for a host when it is full or its ranks are ending") {
  SupervisedJob job(GENERATE("-H a,b --max-np 2", "-H a,b --max-np 3"));
  if (job.options.membership.largest_size == 3) job.finish("a", 0);
  job.arrive("c", 1);
  job.wait(1h);
  CHECK(job.count_sent(Stop::type) == 0);
}

TEST_CASE("a newcomer must pass the health check before the ranks are stopped for it") {
  SupervisedJob job("-H a --max-np 3 --health-check check");
  job.report_health("a");
  job.arrive("b", 1);
  job.wait(1min);
  job.hear("b", HealthReport{job.id("b"), 0, "it is sick"});
  job.wait(1min);
  CHECK(job.count_sent(Stop::type) == 0);
  job.arrive("c", 1);
  job.hear("c", HealthReport{job.id("c"), 0});
  job.wait(1s);
  CHECK(job.count_sent(Stop::type) == 1);
}

TEST_CASE("Ctrl-C during a planned restart gives its own status") {
  SupervisedJob job("-H a --max-np 2");
  job.arrive("b", 1);
  job.wait(1s);
  job.supervisor.end(130, "ending the job on SIGINT", SIGINT);
  job.finish("a", 0);
  CHECK(job.has_ended);
  CHECK(job.supervisor.status() == 130);
}

TEST_CASE("a job that may grow waits for hosts when it has too few, but not for ever") {
  SupervisedJob job("-H a,b -np 2 --max-np 2");
  job.lose_and_wait("b");
  CHECK(job.said.back() ==
        "cannot go on without b: that leaves 1 rank, and the job needs 2; waiting "
        "up to 60 s (--start-timeout) for more hosts");
  job.wait(59s);
  job.arrive("c", 1);
  CHECK(job.layout() == "a c");
  job.wait(1h);
  REQUIRE_FALSE(job.has_ended);

  job.lose_and_wait("c");
  job.wait(1min);
  CHECK(job.has_ended);
  CHECK(job.supervisor.status() == exit_status::own_failure);
  CHECK(job.said.back() == "gave up after 60 s (--start-timeout) waiting for more hosts");
}
