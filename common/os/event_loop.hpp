// A thin face on Boost.Asio, which keeps its headers out of every other file.
// Destroying a Timer, WatchedFd or SignalWatch cancels its callbacks, even from inside one.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "common/os/fd.hpp"
#include "common/text/duration.hpp"

namespace xrun {

using Callback = std::function<void()>;

// Calls `then` when it and its copies have been called that many times.
inline Callback after_calls(size_t count, Callback then) {
  return [left = std::make_shared<size_t>(count), then = std::move(then)] {
    if (--*left == 0) then();
  };
}

// A handle: copies refer to one loop, and keep it alive for threads that may outlast their owner.
class EventLoop {
 public:
  EventLoop();

  // Returns only after stop(). An exception from a callback passes through.
  void run() const;
  void stop() const;
  // The only call that other threads may make.
  void post(Callback callback) const;

 private:
  friend class Timer;
  friend class WatchedFd;
  friend class SignalWatch;
  struct State;
  std::shared_ptr<State> state_;
};

class Timer {
 public:
  explicit Timer(const EventLoop& loop);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  // Replaces what was pending.
  void start(Duration delay, Callback callback);
  // The same, for the next multiple of `period`. Timers of one period then share one wake-up.
  void start_at_next_tick(Duration period, Callback callback);
  void cancel();
  bool pending() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Any number of calls that are due later. Destruction cancels them.
class TimerSet {
 public:
  explicit TimerSet(const EventLoop& loop) : loop_(loop) {}

  void after(Duration delay, Callback callback);

 private:
  EventLoop loop_;
  std::list<Timer> timers_;
};

// Owns a socket or pipe, and makes it non-blocking.
class WatchedFd {
 public:
  WatchedFd(const EventLoop& loop, Fd fd);
  WatchedFd(const WatchedFd&) = delete;
  WatchedFd& operator=(const WatchedFd&) = delete;
  ~WatchedFd();

  int get() const;
  // Gives the descriptor back, when no callback is pending.
  Fd release();
  // Each fires once, also on an error or hang-up, and replaces a callback that has not fired.
  void when_readable(Callback callback);
  void when_writable(Callback callback);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Calls back on the loop each time the signal arrives.
class SignalWatch {
 public:
  SignalWatch(const EventLoop& loop, int signal, Callback callback);
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace xrun
