#pragma once

#include <list>

#include "common/os/event_loop.hpp"
#include "launcher/job/job_state.hpp"
#include "rendezvous/store/store_server.hpp"

namespace xrun {

// Calls that are due later. Destruction cancels them.
class TimerSet {
 public:
  explicit TimerSet(const EventLoop& loop) : loop_(loop) {}

  void after(Duration delay, Callback callback) {
    const auto timer = timers_.emplace(timers_.end(), loop_);
    timer->start(delay, [this, timer, callback = std::move(callback)] {
      timers_.erase(timer);
      callback();
    });
  }

 private:
  EventLoop loop_;
  std::list<Timer> timers_;
};

// All that the root keeps of one run of the ranks. None of it, not even a timer, sees the next.
struct RootAttempt {
  // `effects` needs no `after`.
  RootAttempt(const EventLoop& loop, Plan own_plan, int children, RootEffects effects,
              StoreServer::ToNode to_node)
      : plan(std::move(own_plan)),
        timers(loop),
        state(plan, children, with_timers(std::move(effects))),
        stores(std::move(to_node)) {}

  Plan plan;  // without the hosts that were lost before it
  TimerSet timers;
  JobState state;
  StoreServer stores;

 private:
  RootEffects with_timers(RootEffects effects) {
    effects.after = std::bind_front(&TimerSet::after, &timers);
    return effects;
  }
};

}  // namespace xrun
