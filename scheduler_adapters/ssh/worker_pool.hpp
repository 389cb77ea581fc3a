#pragma once

#include <functional>
#include <memory>

namespace xrun::ssh {

// Like BackgroundThread, but a stuck task holds up no other until all threads are stuck. Threads
// start when needed and end when idle. Tasks must own what they use, and must not throw.
class WorkerPool {
 public:
  explicit WorkerPool(int most_threads);

  // Throws when the system allows not even one thread.
  void run(std::function<void()> task) const;

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;
};

}  // namespace xrun::ssh
