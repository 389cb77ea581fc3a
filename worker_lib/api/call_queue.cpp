#include "worker_lib/api/call_queue.hpp"

#include "rendezvous/client/rendezvous.hpp"
#include "worker_lib/core/quiet_thread.hpp"

namespace xrun::worker {

CallQueue::~CallQueue() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  has_work_.notify_one();
  thread_.join();
}

std::shared_ptr<CallQueue::Task> CallQueue::add(std::function<void()> work) {
  if (!thread_.joinable()) thread_ = start_quiet_thread([this] { work_in_background(); });
  last_ = std::make_shared<Task>();
  last_->work = std::move(work);
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(last_);
  }
  has_work_.notify_one();
  return last_;
}

void CallQueue::await(const Task& task) {
  for (JournaledWait record(journal_); !task.is_done;) {
    std::unique_lock lock(mutex_);
    const auto can_go_on = [&] { return task.is_done || !is_running_one_; };
    if (!has_finished_one_.wait_for(lock, interruption_slice, can_go_on)) {
      lock.unlock();
      record.note_following();
      check_for_interruption();
    } else if (!task.is_done) {
      record.end();
      run_first(lock);
    }
  }
}

void CallQueue::run_first(std::unique_lock<std::mutex>& lock) {
  const std::shared_ptr<Task> task = std::move(waiting_.front());
  waiting_.pop_front();
  is_running_one_ = true;
  lock.unlock();
  bool is_interrupted = false;
  try {
    std::exchange(task->work, nullptr)();
  } catch (const Aborted&) {
    task->has_failed = true;
  } catch (const Interrupted&) {
    task->has_failed = is_interrupted = true;
  }
  lock.lock();
  is_running_one_ = false;
  task->is_done = true;
  has_finished_one_.notify_all();
  if (!waiting_.empty()) has_work_.notify_one();
  if (is_interrupted) throw Interrupted();
}

void CallQueue::work_in_background() {
  for (std::unique_lock lock(mutex_);; run_first(lock)) {
    has_work_.wait(lock, [this] { return waiting_.empty() ? is_stopping_ : !is_running_one_; });
    if (waiting_.empty()) return;
  }
}

}  // namespace xrun::worker
