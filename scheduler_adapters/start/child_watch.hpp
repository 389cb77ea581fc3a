#pragma once

#include <sys/types.h>

#include "common/os/event_loop.hpp"

namespace xrun {

// Reaps one child. All watches share one handler, or else each child's end would have every watch
// look for its own. Those that exist at one time must be on one loop.
class ChildWatch {
 public:
  using OnEnd = std::function<void(int wait_status)>;

  // Make it before the child, whose end would otherwise be missed.
  explicit ChildWatch(const EventLoop& loop);
  ChildWatch(const ChildWatch&) = delete;
  ChildWatch& operator=(const ChildWatch&) = delete;
  ~ChildWatch();

  void await(pid_t child, OnEnd on_end);
  // 0 before `await`, and once the child has been reaped.
  pid_t pid() const { return pid_; }

 private:
  struct Reaper;

  std::shared_ptr<Reaper> reaper_;
  pid_t pid_ = 0;
  OnEnd on_end_;
};

}  // namespace xrun
