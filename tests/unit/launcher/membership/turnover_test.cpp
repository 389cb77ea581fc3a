#include "launcher/membership/turnover.hpp"

#include "common/error.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/supervised_job.hpp"

using namespace xrun;

// With --fanout 2, c and d hang from a, and e from b.

TEST_CASE("a restart waits until the orphans have called and their ranks have ended") {
  SupervisedJob job("-H a,b,c,d,e --fanout 2 --min-np 1");
  job.call_as_orphan("c");
  CHECK(job.roster()[job.id("c")].parent == job.id("a"));
  job.lose_and_wait("a");
  CHECK(job.roster()[job.id("c")].parent == AgentId::root);
  job.call_as_orphan("d");
  job.wait(1h);
  CHECK(job.attempts == 1);
  job.hear("d", AttemptDone{});
  CHECK(job.layout() == "b c d e");
}

TEST_CASE("an orphan that never calls is given the time to end its ranks, and is then left out") {
  SupervisedJob job("-H a,b,c,d,e --fanout 2 --min-np 1");
  job.lose("a");
  job.call_as_orphan("c");
  job.wind_down();
  job.wait(35s);
  CHECK(job.attempts == 1);
  CHECK(job.said.back() ==
        "still waiting for d to call the launcher; the agent above in the tree is gone");
  job.wait(1s);
  CHECK(job.layout() == "b c e");
}

TEST_CASE("no rank starts until every host has been checked, and a sick one gives way") {
  SupervisedJob job("-H a,b,c,d --spare-nodes 2 --health-check check");
  job.report_health("a", "it is sick");
  job.report_health("b");
  job.report_health("c", "so is this one");
  job.wait(10s);
  CHECK(job.attempts == 0);
  CHECK(job.said.back() == "still waiting for d to finish --health-check");
  job.report_health("d");
  CHECK(job.layout() == "d b");
  CHECK(job.said.back() == "starting with d in place of a: on a, it is sick");
  CHECK(job.count_sent(Dismissal::type) == 2);
}

TEST_CASE("a failure is the host's, and costs no restart, only if the host then fails its check") {
  SupervisedJob job("-H a,b --spare-nodes 1 --health-check check");
  for (const char* host : {"a", "b"}) job.report_health(host);
  job.fail_on("a");
  const bool is_sick = GENERATE(false, true);
  job.report_health("a", is_sick ? "it is sick" : "");
  job.report_health("b");
  CHECK(job.has_ended != is_sick);
  CHECK(job.layout() == (is_sick ? "b" : "a"));
}

TEST_CASE("a job that needs every host does not start on a sick one") {
  SupervisedJob job("-H a,b --health-check check");
  job.report_health("a");
  job.report_health("b", "it is sick");
  CHECK(job.attempts == 0);
  CHECK(job.supervisor.status() == exit_status::own_failure);
  CHECK(job.said == std::vector<std::string>{
                        "on b, it is sick; only --min-np or --spare-nodes goes on without a host"});
}

TEST_CASE("the children of a dismissed agent are adopted before the ranks start") {
  SupervisedJob job("-H a,b,c,d,e --fanout 2 --min-np 1 --health-check check");
  for (const char* host : {"a", "c", "d", "e"}) job.report_health(host);
  job.report_health("b", "it is sick");
  CHECK(job.attempts == 0);
  job.call_as_orphan("e");
  job.hear("e", AttemptDone{});
  CHECK(job.layout() == "a c d e");
}
