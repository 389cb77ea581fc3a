#include "launcher/job/scheduler_query.hpp"

#include "common/error.hpp"

namespace xrun {

void SchedulerQuery::ask(RootEffects::OnEnding on_answer) {
  ++open_questions_;
  thread_.run([this, on_answer = std::move(on_answer)] {
    std::optional<SchedulerEnding> ending;
    try {
      ending = scheduler_.ask_why_job_ends(environment_);
    } catch (const Error&) {
      ending.reset();  // with no descriptor to spare, the signal is all that can be told
    }
    loop_.post([this, on_answer, ending] {
      on_answer(ending);
      if (--open_questions_ == 0 && on_answered_) std::exchange(on_answered_, {})();
    });
  });
}

void SchedulerQuery::when_answered(Callback callback) {
  if (open_questions_ == 0) return callback();
  on_answered_ = std::move(callback);
}

}  // namespace xrun
