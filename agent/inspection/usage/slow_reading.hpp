#pragma once

#include "common/os/background_thread.hpp"
#include "common/os/event_loop.hpp"

namespace xrun {

// A reading that may take long or hang, and that costs the ranks time. Nobody waits for it: each
// call gives the last one, and has the next taken on a thread if that is due.
template <typename Value>
class SlowReading {
 public:
  explicit SlowReading(const EventLoop& loop) : loop_(loop) {}

  // `take` must own what it uses.
  const Value& latest(std::function<Value()> take) {
    const Clock::time_point now = Clock::now();
    if (now > state_->due + lifetime) state_->value = {};
    if (now < state_->due || std::exchange(state_->is_under_way, true)) return state_->value;
    thread_.run([now, take = std::move(take), loop = loop_, state = state_] {
      Value value = take();
      loop.post([state, value = std::move(value), now, took = Clock::now() - now] {
        // The first one may have had a library to load.
        const bool is_first = state->due == Clock::time_point();
        *state = {value, now + took * (is_first ? 1 : periods_for_each_reading)};
      });
    });
    return state_->value;
  }

 private:
  static constexpr int periods_for_each_reading = 50;
  static constexpr Duration lifetime = 30s;

  struct State {
    Value value;
    Clock::time_point due;
    bool is_under_way = false;
  };

  EventLoop loop_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
  BackgroundThread thread_;
};

}  // namespace xrun
