#pragma once

#include <atomic>
#include <mutex>

#include "worker_lib/core/watchdog.hpp"

namespace xrun::worker {

// The first error of a rendezvous, or of the communicators from one xrun_init, which every later
// call repeats. Any thread may use it.
class FirstError {
 public:
  // Whether that rank of the job has finalized that communicator, and lives on.
  using HasRetired = std::function<bool(int rank, uint64_t communicator)>;

  explicit FirstError(const World& world, HasRetired has_retired = {})
      : world_(world), has_retired_(std::move(has_retired)) {}

  bool happened() const { return happened_.load(std::memory_order_acquire); }
  void throw_if_happened() const {
    if (happened()) [[unlikely]]
      throw Aborted(*first_);
  }

  // Takes the exception being handled to all ranks, and returns the error that they agree on.
  // Interrupted becomes an abort, and is thrown again.
  const Aborted& take_current();
  // Tells all ranks, and waits for none.
  void abort(const std::string& reason);

 private:
  const Aborted& remember(const Aborted& failure);
  const Aborted& settle(const Fault& fault);

  const World& world_;
  HasRetired has_retired_;
  std::mutex mutex_;
  std::optional<Aborted> first_;
  std::atomic<bool> happened_ = false;
};

}  // namespace xrun::worker
