#include "launcher/job/supervisor.hpp"

#include "common/error.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/plan_from.hpp"

using namespace xrun;

namespace {

// A job of one rank on each of two nodes, with a clock that the test moves.
struct SupervisedJob {
  explicit SupervisedJob(const std::string& flags)
      : options(options_from("-H a,b " + flags + " train")) {
    supervisor.start(supervisor.plan().launch);
  }

  RootEffects::After make_timers() {
    return [this, alive = std::make_shared<char>()](Duration delay,
                                                    const std::function<void()>& action) {
      timers.emplace(now + delay, [weak = std::weak_ptr(alive), action] {
        if (!weak.expired()) action();
      });
    };
  }

  void advance_to(Duration time) {
    while (!timers.empty() && timers.begin()->first <= time) {
      const auto timer = timers.extract(timers.begin());
      now = timer.key();
      timer.mapped()();
    }
  }

  void hear(int child, const auto& message) { supervisor.from_child(child, encode(message)); }

  void finish(int child, int code) {
    hear(child, RankEnded{child, {.code = code}});
    hear(child, AttemptDone{});
  }

  Options options;
  Duration now{};
  std::multimap<Duration, std::function<void()>> timers;
  std::vector<std::string> said;
  int attempts = 0;
  bool has_ended = false;
  Supervisor supervisor{
      options,
      make_plan(options, {}),
      {.root = {.broadcast = [](const Frame&) {},
                .say = [this](const Diagnostic& message) { said.push_back(message.text); }},
       .make_timers = [this] { return make_timers(); },
       .to_agent = [](int, const Frame&) {},
       .has_links = [] { return true; },
       .is_cut_from_parent = [](int) { return false; },
       .when_scheduler_has_answered = [](const auto& then) { then(); },
       .on_attempt_start = [this] { ++attempts; },
       .on_attempt_end = [] {},
       .on_job_end = [this] { has_ended = true; }}};
};

}  // namespace

TEST_CASE("the next attempt starts only when every node has finished the last") {
  SupervisedJob job("--max-restarts 1");
  job.finish(0, 7);
  job.advance_to(1h);
  CHECK(job.attempts == 1);
  job.finish(1, 143);
  CHECK(job.attempts == 2);
  CHECK(job.said.back() == "restart 1 of 1: rank 0 on a exited with status 7");
  job.finish(0, 0);
  job.finish(1, 0);
  CHECK(job.has_ended);
  CHECK(job.supervisor.status() == 0);
}

TEST_CASE("a timer of one attempt does not fire in the next") {
  SupervisedJob job("--max-restarts 1");
  std::vector<int> fired;
  job.supervisor.after(5s, [&] { fired.push_back(0); });
  job.finish(0, 7);
  job.finish(1, 7);
  job.supervisor.after(5s, [&] { fired.push_back(1); });
  job.advance_to(1min);
  CHECK(fired == std::vector{1});
}

TEST_CASE("a restart waits until the ranks of a lost host must be gone") {
  SupervisedJob job("--min-np 1 --heartbeat-timeout 30");
  job.hear(1, AgentLost{1, "no route", LinkEnd::broken});
  job.finish(0, 143);
  CHECK(job.said.back() == "waiting 36 s for b to notice and end its ranks (--heartbeat-timeout)");
  job.advance_to(35s);
  CHECK(job.attempts == 1);
  job.advance_to(36s);
  CHECK(job.attempts == 2);
  CHECK(job.supervisor.plan().ranks.nodes() == 1);
}

TEST_CASE("a job that is ended during that wait ends at once") {
  SupervisedJob job("--min-np 1");
  job.hear(1, AgentLost{1, "no route", LinkEnd::broken});
  job.finish(0, 143);
  REQUIRE_FALSE(job.has_ended);
  job.supervisor.end(130, "ending the job on SIGINT", SIGINT);
  CHECK(job.has_ended);
  job.advance_to(1h);
  CHECK(job.attempts == 1);
}

TEST_CASE("a program that cannot be run is not restarted, even if a rank failed first") {
  SupervisedJob job("--max-restarts 5");
  job.finish(0, 1);
  job.hear(1, Failure{exit_status::not_found, "cannot run 'train' on b"});
  job.hear(1, AttemptDone{});
  CHECK(job.has_ended);
  CHECK(job.said.back() == "not restarting: cannot run 'train' on b");
}
