#include "launcher/job/job_state.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/plan_from.hpp"

using namespace xrun;

namespace {

struct UnderSlurm {
  Plan plan = plan_from("-H a,b program");
  std::vector<std::string> said;
  RootEffects::OnEnding answer;
  JobState state{plan,
                 2,
                 {.broadcast = [](const Frame&) {},
                  .say = [this](const Diagnostic& message) { said.push_back(message.text); },
                  .ask_scheduler = [this](auto on_answer) { answer = std::move(on_answer); }}};
};

}  // namespace

TEST_CASE_METHOD(UnderSlurm, "whoever is hit first by scancel is not blamed") {
  GENERATE(false, true) ? state.agent_lost("b is lost")
                        : state.from_tree(encode(RankEnded{1, {.signal = SIGTERM}}));
  answer(SchedulerEnding{"cancelled"});
  CHECK(said == std::vector<std::string>{"cancelled"});
  CHECK((state.status() == 143 && !state.culprit()));
}

TEST_CASE_METHOD(UnderSlurm, "a lost host is named even if Slurm ends the job for it") {
  state.agent_lost("b is lost");
  answer(SchedulerEnding{"requeued", true});
  CHECK(said == std::vector<std::string>{"b is lost; requeued"});
  CHECK(state.status() == 125);
}

TEST_CASE_METHOD(UnderSlurm, "a signal that is not Slurm's is told as it is") {
  state.from_tree(encode(RankEnded{1, {.signal = SIGTERM}}));
  answer(std::nullopt);
  CHECK(said == std::vector<std::string>{"rank 1 on b was killed by SIGTERM"});
  CHECK(state.culprit() == 1);
}
