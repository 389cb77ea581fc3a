#include "common/os/event_loop.hpp"

#include <pthread.h>

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

namespace xrun {

namespace asio = boost::asio;
using boost::system::error_code;

struct EventLoop::State {
  asio::io_context context{1};
  Clock::time_point first_tick = Clock::now();
};

EventLoop::EventLoop() : state_(std::make_shared<State>()) {}

void EventLoop::run() const {
  const auto keep_running = asio::make_work_guard(state_->context);
  state_->context.restart();
  state_->context.run();
}

void EventLoop::stop() const { state_->context.stop(); }

void EventLoop::post(Callback callback) const { asio::post(state_->context, std::move(callback)); }

// Handlers hold their state weakly: Asio may already have queued one when its owner is destroyed.

// It waits in slices, so a suspension of any length takes only one of them.
struct Timer::State : std::enable_shared_from_this<State> {
  explicit State(const EventLoop& owner) : loop(owner), timer(owner.state_->context) {}

  void wait() {
    const Duration step = std::min(slice, left);
    timer.expires_after(step);
    await_expiry(step);
  }

  void await_expiry(Duration step) {
    timer.async_wait([weak = weak_from_this(), step, number = ++waits](error_code) {
      const auto state = weak.lock();
      if (!state || state->waits != number || !state->callback) return;
      state->left -= step;
      if (state->left > 0ms) return state->wait();
      std::exchange(state->callback, {})();
    });
  }

  EventLoop loop;
  asio::steady_timer timer;
  Callback callback;
  Duration left{};
  Duration slice{};
  uint64_t waits = 0;
};

Timer::Timer(const EventLoop& loop) : state_(std::make_shared<State>(loop)) {}

Timer::~Timer() = default;

void Timer::start(Duration delay, Callback callback) {
  state_->callback = std::move(callback);
  state_->left = delay;
  state_->slice = std::clamp<Duration>(delay / 8, 250ms, 1s);
  state_->wait();
}

void Timer::start_at_next_tick(Duration period, Callback callback) {
  state_->callback = std::move(callback);
  state_->left = period;
  const Clock::time_point now = Clock::now();
  state_->timer.expires_at(now + period - (now - state_->loop.state_->first_tick) % period);
  state_->await_expiry(period);
}

void Timer::cancel() { state_->callback = {}; }

bool Timer::pending() const { return static_cast<bool>(state_->callback); }

void TimerSet::after(Duration delay, Callback callback) {
  const auto timer = timers_.emplace(timers_.end(), loop_);
  timer->start(delay, [this, timer, callback = std::move(callback)] {
    timers_.erase(timer);
    callback();
  });
}

struct WatchedFd::State : std::enable_shared_from_this<State> {
  using Descriptor = asio::posix::stream_descriptor;

  State(const EventLoop& owner, int fd) : loop(owner), descriptor(owner.state_->context, fd) {}

  void wait(Descriptor::wait_type event, Callback State::*slot, Callback callback) {
    if (std::exchange(this->*slot, std::move(callback))) return;
    descriptor.async_wait(event, [weak = weak_from_this(), slot](error_code) {
      Callback ready;
      if (const auto state = weak.lock()) ready = std::exchange((*state).*slot, {});
      if (ready) ready();
    });
  }

  EventLoop loop;
  Descriptor descriptor;
  Callback on_readable;
  Callback on_writable;
};

WatchedFd::WatchedFd(const EventLoop& loop, Fd fd) {
  state_ = std::make_shared<State>(loop, fd.release());
  state_->descriptor.native_non_blocking(true);  // Asio then does not do so again
}

WatchedFd::~WatchedFd() = default;

int WatchedFd::get() const { return state_->descriptor.native_handle(); }

Fd WatchedFd::release() { return Fd(state_->descriptor.release()); }

void WatchedFd::when_readable(Callback callback) {
  state_->wait(State::Descriptor::wait_read, &State::on_readable, std::move(callback));
}

void WatchedFd::when_writable(Callback callback) {
  state_->wait(State::Descriptor::wait_write, &State::on_writable, std::move(callback));
}

struct SignalWatch::State : std::enable_shared_from_this<State> {
  State(const EventLoop& owner, int signal, Callback handler)
      : loop(owner), signals(owner.state_->context, signal), callback(std::move(handler)) {}

  void wait() {
    signals.async_wait([weak = weak_from_this()](error_code error, int) {
      const auto state = weak.lock();
      if (!state || error) return;
      state->wait();
      state->callback();
    });
  }

  EventLoop loop;
  asio::signal_set signals;
  Callback callback;
};

SignalWatch::SignalWatch(const EventLoop& loop, int signal, Callback callback)
    : state_(std::make_shared<State>(loop, signal, std::move(callback))) {
  state_->wait();
  // The process may have been started with the signal blocked.
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
}

SignalWatch::~SignalWatch() = default;

}  // namespace xrun
