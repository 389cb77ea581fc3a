#pragma once

#include <functional>
#include <memory>
#include <thread>

namespace xrun {

// The thread gets no signals.
std::thread start_thread(std::function<void()> body);

// Runs blocking tasks in order, off the event loop, on a thread that starts with the first task
// and receives no signals. Nobody waits for the thread, since a task may be stuck for good: tasks
// must own what they use, and must not throw. Destruction drops those not yet begun.
class BackgroundThread {
 public:
  BackgroundThread() = default;
  BackgroundThread(const BackgroundThread&) = delete;
  BackgroundThread& operator=(const BackgroundThread&) = delete;
  ~BackgroundThread();

  void run(std::function<void()> task);

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;
};

}  // namespace xrun
