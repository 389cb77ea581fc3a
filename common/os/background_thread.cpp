#include "common/os/background_thread.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>

#include "common/error.hpp"
#include "common/os/process.hpp"

namespace xrun {

std::thread start_thread(std::function<void()> body) {
  const AllSignalsBlocked inherited_by_thread;
  try {
    return std::thread(std::move(body));
  } catch (const std::system_error& error) {
    fail_to_start("thread", error.code().value());
  }
}

struct BackgroundThread::Queue {
  std::function<void()> take() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [this] { return closed || !tasks.empty(); });
    if (closed) return {};
    auto task = std::move(tasks.front());
    tasks.pop_front();
    return task;
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> tasks;
  bool closed = false;
};

BackgroundThread::~BackgroundThread() {
  if (!queue_) return;
  const std::lock_guard lock(queue_->mutex);
  queue_->closed = true;
  queue_->tasks.clear();
  queue_->changed.notify_one();
}

void BackgroundThread::run(std::function<void()> task) {
  if (!queue_) {
    auto queue = std::make_shared<Queue>();
    start_thread([queue] {
      while (const auto next = queue->take()) next();
    }).detach();
    queue_ = std::move(queue);
  }
  {
    const std::lock_guard lock(queue_->mutex);
    queue_->tasks.push_back(std::move(task));
  }
  queue_->changed.notify_one();
}

}  // namespace xrun
