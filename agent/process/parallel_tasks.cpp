#include "agent/process/parallel_tasks.hpp"

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <vector>

#include "common/error.hpp"

namespace xrun {

void ParallelTasks::run(size_t count, size_t threads, const std::function<void(size_t)>& task) {
  std::atomic<size_t> next = 0;
  std::vector<std::exception_ptr> failures(count);
  const auto work = [&] {
    for (size_t number = 0; (number = next++) < count;) {
      try {
        task(number);
      } catch (...) {
        failures[number] = std::current_exception();
        next = count;
      }
    }
  };

  std::mutex mutex;
  std::condition_variable helper_finished;
  size_t started = 0;
  size_t finished = 0;
  try {
    for (; started + 1 < threads && started < helpers_.size(); ++started) {
      helpers_[started].run([&] {
        work();
        const std::lock_guard lock(mutex);
        ++finished;
        helper_finished.notify_one();
      });
    }
  } catch (const Error&) {  // at the limit on processes, fewer threads do the work
  }
  work();
  std::unique_lock lock(mutex);
  helper_finished.wait(lock, [&] { return finished == started; });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace xrun
