#pragma once

#include <list>

#include "common/os/event_loop.hpp"

namespace xrun {

// The signals that reach the launcher, from construction on.
class LauncherSignals {
 public:
  struct Handlers {
    // The user is `insisting` with a Ctrl-C that follows an earlier signal to end.
    std::function<void(int signal, bool insisting)> end_job;
    std::function<void(int signal)> signal_ranks;
    Callback on_resumed;
    Callback on_suspending = [] {};
    Callback on_resized = [] {};
  };

  // With nothing to end, a signal throws an Error from the loop.
  static Handlers before_the_job();

  LauncherSignals(const EventLoop& loop, Handlers handlers);

  // The first that told xrun to end, or 0.
  int ending_signal() const { return ending_signal_; }

 private:
  void interrupt(int signal);
  void suspend() const;

  Handlers handlers_;
  std::list<SignalWatch> watches_;
  int ending_signal_ = 0;
};

}  // namespace xrun
