#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "worker_lib/gpu/comm_context.hpp"

namespace xrun::worker {

// Compares the signatures of calls that are already queued, on a thread of its own. That thread has
// the host route whenever it is not idle.
class DeferredChecks {
 public:
  explicit DeferredChecks(const CommContext& context);
  ~DeferredChecks();

  void add(const Signature& signature);
  bool is_comparing(const Signature& signature);
  // Returns when all are compared, or the communicator has failed.
  void await_idle();

 private:
  void compare_as_they_come();

  const CommContext& context_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Signature> waiting_;  // the first is being compared
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace xrun::worker
