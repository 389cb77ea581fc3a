#include "scheduler_adapters/ssh/worker_pool.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "common/error.hpp"
#include "common/os/background_thread.hpp"
#include "common/text/duration.hpp"

namespace xrun::ssh {

struct WorkerPool::Queue {
  // Empty when the calling thread is to end.
  std::function<void()> take() {
    constexpr Duration linger = 500ms;
    std::unique_lock lock(mutex);
    ++idle_threads;
    const bool has_task = changed.wait_for(lock, linger, [this] { return !tasks.empty(); });
    --idle_threads;
    if (!has_task) {
      --threads;
      return {};
    }
    auto task = std::move(tasks.front());
    tasks.pop_front();
    return task;
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> tasks;
  int most_threads = 0;
  int threads = 0;
  int idle_threads = 0;
};

WorkerPool::WorkerPool(int most_threads) : queue_(std::make_shared<Queue>()) {
  queue_->most_threads = most_threads;
}

void WorkerPool::run(std::function<void()> task) const {
  const std::lock_guard lock(queue_->mutex);
  if (std::ssize(queue_->tasks) >= queue_->idle_threads && queue_->threads < queue_->most_threads) {
    try {
      start_thread([queue = queue_] {
        while (const auto next = queue->take()) next();
      }).detach();
      ++queue_->threads;
    } catch (const Error&) {
      if (queue_->threads == 0) throw;
    }
  }
  queue_->tasks.push_back(std::move(task));
  queue_->changed.notify_one();
}

}  // namespace xrun::ssh
