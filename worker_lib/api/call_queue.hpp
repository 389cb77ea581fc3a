#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <thread>
#include <utility>

#include "worker_lib/core/call_journal.hpp"

namespace xrun::worker {

// Runs a communicator's asynchronous collectives in order, on a thread that starts with the first.
// A thread that waits for one takes the work over where it can, which saves two wake-ups.
class CallQueue {
 public:
  struct Task {
    // Throws only Aborted or Interrupted.
    std::function<void()> work;
    std::atomic<bool> is_done = false;
    bool has_failed = false;
  };

  explicit CallQueue(const CallJournal& journal) : journal_(journal) {}
  CallQueue(const CallQueue&) = delete;
  CallQueue& operator=(const CallQueue&) = delete;
  // Waits for the tasks.
  ~CallQueue();

  std::shared_ptr<Task> add(std::function<void()> work);
  // Any thread. Throws only Interrupted.
  void await(const Task& task);
  // Afterwards the thread that adds tasks has to itself whatever they use. False if the last
  // failed.
  bool await_all() {
    if (!last_) [[likely]]
      return true;
    await(*last_);
    return !std::exchange(last_, nullptr)->has_failed;
  }

 private:
  void run_first(std::unique_lock<std::mutex>& lock);
  void work_in_background();

  const CallJournal& journal_;
  std::shared_ptr<Task> last_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_finished_one_;
  std::deque<std::shared_ptr<Task>> waiting_;
  bool is_running_one_ = false;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace xrun::worker
