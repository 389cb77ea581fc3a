#include "launcher/job/job_state.hpp"
#include "scheduler_adapters/slurm/ending.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/plan_from.hpp"

using namespace xrun;

namespace {

std::string cause_in(const std::string& rows, const char* earlier_restarts = "0") {
  const Environment job = {{"SLURM_JOB_ID", "7"}, {"SLURM_RESTART_COUNT", earlier_restarts}};
  const std::optional<SchedulerEnding> ending = read_slurm_ending(rows, job);
  return ending ? ending->text.substr(std::size("Slurm is ending job 7:")) : "none";
}

struct UnderSlurm {
  Plan plan = plan_from("-H a,b program");
  std::vector<std::string> said;
  RootEffects::OnEnding answer;
  JobState state{plan,
                 2,
                 {.broadcast = [](const Frame&) {},
                  .say = [this](const std::string& text) { said.push_back(text); },
                  .ask_scheduler = [this](auto on_answer) { answer = std::move(on_answer); }}};
};

}  // namespace

TEST_CASE("squeue's columns tell why a job ends") {
  CHECK(cause_in("") == "none");
  CHECK(cause_in("7|RUNNING|None|N/A|1|5:00|\n") == "none");
  CHECK(cause_in("8|COMPLETING|None|N/A|0|5:00|\n7|RUNNING|None|N/A|0|5:00|\n") == "none");
  CHECK(cause_in("7|COMPLETING|None|N/A|2|5:00|\n", "2") == "it was cancelled");
  CHECK(cause_in("7|COMPLETING|None|N/A|3|5:00|\n", "2") == "it is requeued");
  CHECK(cause_in("7|TIMEOUT|TimeLimit|N/A|0|5:00|\n") == "it has reached its time limit of 5:00");
  CHECK(cause_in("7|RUNNING|None|2026-01-31T09:30:05|0|5:00|\n") == "it was preempted");
  CHECK(cause_in("7|COMPLETING|None|09:30:05|1|5:00|\n") == "it was preempted, and is requeued");
  CHECK(cause_in("7|COMPLETING|NodeDown|N/A|0|5:00|\n") == "one of its nodes has failed");
}

TEST_CASE_METHOD(UnderSlurm, "whoever is hit first by scancel is not blamed") {
  state.from_tree(
      GENERATE(encode(RankEnded{1, {.signal = SIGTERM}}), encode(AgentLost{1, "gone"})));
  answer(SchedulerEnding{"cancelled"});
  CHECK(said == std::vector<std::string>{"cancelled"});
  CHECK((state.status() == 143 && !state.culprit()));
}

TEST_CASE_METHOD(UnderSlurm, "a lost host is named even if Slurm ends the job for it") {
  state.from_tree(encode(AgentLost{1, "gone"}));
  answer(SchedulerEnding{"requeued", true});
  CHECK(said == std::vector<std::string>{"lost contact with the agent on b: gone; requeued"});
  CHECK(state.status() == 125);
}

TEST_CASE_METHOD(UnderSlurm, "a signal that is not Slurm's is told as it is") {
  state.from_tree(encode(RankEnded{1, {.signal = SIGTERM}}));
  answer(std::nullopt);
  CHECK(said == std::vector<std::string>{"rank 1 on b was killed by SIGTERM"});
  CHECK(state.culprit() == 1);
}
