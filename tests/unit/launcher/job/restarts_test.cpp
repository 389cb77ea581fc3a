#include "launcher/job/restarts.hpp"

#include "common/error.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/plan_from.hpp"

using namespace xrun;

namespace {

std::vector<std::string> hosts_in(const Plan& plan) {
  std::vector<std::string> names;
  names.reserve(plan.nodes.size());
  for (const Host& host : plan.nodes) names.push_back(host.name);
  return names;
}

}  // namespace

TEST_CASE("a job restarts only after a failure, and only if it was asked to") {
  CHECK_FALSE(Restarts().decide(plan_from("-np 2 --max-restarts 3 train"), 0, "").next);
  const Restarts::Verdict verdict = Restarts().decide(plan_from("-np 2 train"), 7, "it failed");
  CHECK_FALSE(verdict.next);
  CHECK(verdict.status == 7);
  CHECK(verdict.text.empty());
}

TEST_CASE("restarts are counted, and the last failure's status is the job's") {
  Plan plan = plan_from("-np 2 --max-restarts 2 train");
  Restarts restarts;
  for (const int attempt : {1, 2}) {
    CHECK(restarts.would_restart(plan, 7));  // which must not count as one
    Restarts::Verdict verdict = restarts.decide(plan, 7, "it failed");
    REQUIRE(verdict.next);
    CHECK(verdict.text == fmt::format("restart {} of 2: it failed", attempt));
    plan = std::move(*verdict.next);
    CHECK(plan.launch.attempt == attempt);
  }
  const Restarts::Verdict last = restarts.decide(plan, 9, "it failed");
  CHECK_FALSE(last.next);
  CHECK(last.status == 9);
  CHECK(last.text == "giving up after 2 restarts (--max-restarts)");
}

TEST_CASE("the first reason against a restart is told, unless the user knows why") {
  const Plan plan = plan_from("-np 2 --max-restarts 1 train");
  Restarts restarts;
  restarts.rule_out("first");
  restarts.rule_out("second");
  CHECK_FALSE(restarts.would_restart(plan, 1));
  CHECK(restarts.decide(plan, 1, "").text == "not restarting: first");
  restarts.rule_out_silently();
  CHECK_FALSE(restarts.would_restart(plan, 1));
  CHECK(restarts.decide(plan, 1, "").text.empty());
}

TEST_CASE("without --min-np a lost host ends the job as xrun's failure") {
  Restarts restarts;
  restarts.agent_lost(1, "b is lost", true);
  const auto verdict = restarts.decide(plan_from("-H a,b --max-restarts 3 train"), 1, "");
  CHECK_FALSE(verdict.next);
  CHECK(verdict.status == exit_status::own_failure);
  CHECK(verdict.text == "not restarting: b is lost; only --min-np goes on without a host");
}

TEST_CASE("with --min-np the other hosts close ranks, and their agents keep their numbers") {
  Restarts restarts;
  restarts.agent_lost(1, "b is lost", true);
  const auto first = restarts.decide(plan_from("-H a:2,b:2,c:3,d:1 --min-np 3 train"), 125, "");
  REQUIRE(first.next);
  CHECK(first.text == "restart without b, on 6 ranks (--min-np): b is lost");
  CHECK(hosts_in(*first.next) == std::vector<std::string>{"a", "c", "d"});
  CHECK(first.next->launch.agents == std::vector{0, 2, 3});
  CHECK(first.next->ranks.node_of(2) == 1);
  CHECK(first.next->launch.programs[0].ranks == 6);

  restarts.agent_lost(2, "c is lost", true);
  const auto second = restarts.decide(*first.next, 125, "");
  REQUIRE(second.next);
  CHECK(hosts_in(*second.next) == std::vector<std::string>{"a", "d"});
  CHECK(second.next->launch.attempt == 2);

  restarts.agent_lost(3, "d is lost", true);
  const auto third = restarts.decide(*second.next, 1, "");
  CHECK_FALSE(third.next);
  CHECK(third.status == exit_status::own_failure);
  CHECK(third.text == "cannot go on without d: that leaves 2 ranks, and --min-np is 3");
}

TEST_CASE("a job does not go on if one of its programs would have no rank") {
  Restarts restarts;
  restarts.agent_lost(0, "a is lost", true);
  const Plan plan = plan_from("-H a:1,b:2 --min-np 1 -np 1 server : -np 2 worker");
  const auto verdict = restarts.decide(plan, 125, "");
  CHECK_FALSE(verdict.next);
  CHECK(verdict.text == "cannot go on without a: that leaves no rank of 'server'");
}

TEST_CASE("a new rank 0 gets the ports that its own host holds") {
  Restarts restarts;
  restarts.agent_done(1, {.spare_ports = {4001, 4002}});
  restarts.agent_done(2, {.spare_ports = {5001, 5002}});
  restarts.agent_lost(0, "a is lost", true);
  const auto verdict = restarts.decide(plan_from("-H a,b,c --min-np 1 train"), 125, "");
  REQUIRE(verdict.next);
  CHECK(verdict.next->launch.master_port == 4001);
  CHECK(verdict.next->launch.frameworks.jax_port == 4002);
}

TEST_CASE("a host that was lost after its ranks had ended does not excuse another's failure") {
  const auto decide_with = [](std::string_view line) {
    Restarts restarts;
    restarts.agent_lost(1, "b is lost", false);
    return restarts.decide(plan_from(line), 7, "rank 0 failed");
  };
  CHECK_FALSE(decide_with("-H a,b --min-np 1 train").next);
  CHECK(decide_with("-H a,b --min-np 1 train").status == 7);
  const auto with_restart = decide_with("-H a,b --min-np 1 --max-restarts 1 train");
  REQUIRE(with_restart.next);
  CHECK(hosts_in(*with_restart.next) == std::vector<std::string>{"a"});
}

TEST_CASE("a job whose agents were all signalled keeps the signal's status") {
  Restarts restarts;
  for (const int agent : {0, 1}) restarts.agent_unfit(agent, "it received SIGTERM", true);
  const auto verdict = restarts.decide(plan_from("-H a,b --min-np 1 train"), 143, "");
  CHECK_FALSE(verdict.next);
  CHECK(verdict.status == 143);
}

TEST_CASE("the less a lost host can know of its loss, the longer its ranks are waited for") {
  CHECK(time_for_lost_ranks_to_end(LinkEnd::closed, 30s) == 3s);
  CHECK(time_for_lost_ranks_to_end(LinkEnd::silent, 30s) == 6s);
  CHECK(time_for_lost_ranks_to_end(LinkEnd::broken, 30s) == 36s);
  CHECK_FALSE(time_for_lost_ranks_to_end(LinkEnd::broken, 0s));
}
