#pragma once

#include "common/os/background_thread.hpp"
#include "common/os/event_loop.hpp"
#include "launcher/diagnosis/root_effects.hpp"

namespace xrun {

// Asks the scheduler why the job is ending, on a thread, since its controller may be slow.
class SchedulerQuery {
 public:
  SchedulerQuery(const EventLoop& loop, const Scheduler& scheduler, const Environment& environment)
      : loop_(loop), scheduler_(scheduler), environment_(environment) {}

  void ask(RootEffects::OnEnding on_answer);
  // At once if no question is open. It replaces a callback that is waiting.
  void when_answered(Callback callback);

 private:
  EventLoop loop_;
  const Scheduler& scheduler_;
  const Environment& environment_;
  BackgroundThread thread_;
  int open_questions_ = 0;
  Callback on_answered_;
};

}  // namespace xrun
