#pragma once

#include <functional>

#include "common/error.hpp"
#include "rendezvous/protocol/frame.hpp"
#include "scheduler_adapters/interface/scheduler.hpp"

namespace xrun {

// How the root's plain objects act on the world. They own no socket or clock.
struct RootEffects {
  std::function<void(const Frame&)> broadcast;
  std::function<void(const Diagnostic&)> say;
  using After = std::function<void(Duration, std::function<void()>)>;
  After after;
  // Whether it is ending the job, and why. Empty where there is no scheduler that tells.
  using OnEnding = std::function<void(const std::optional<SchedulerEnding>&)>;
  std::function<void(OnEnding)> ask_scheduler;
  // A rank is in a debugger, so no wait grows older and none is judged.
  std::function<bool()> is_paused = [] { return false; };
};

}  // namespace xrun
