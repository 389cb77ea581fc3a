#pragma once

#include <sys/types.h>

#include <string>

#include "common/os/event_loop.hpp"

namespace xrun {

// Follows a process to which something has attached, and tells when that holds it still.
class TracerWatch {
 public:
  struct Handlers {
    std::function<void(const std::string& tracer)> on_stop;
    Callback on_resume;
    // It may destroy the watch.
    Callback on_detach;
  };

  TracerWatch(const EventLoop& loop, pid_t pid, Handlers handlers);

  bool is_stopped() const { return is_stopped_; }

 private:
  void look();

  pid_t pid_;
  Handlers handlers_;
  Timer timer_;
  std::string switches_;
  bool is_stopped_ = false;
};

}  // namespace xrun
