#include "worker_lib/gpu/deferred_checks.hpp"

#include "worker_lib/core/quiet_thread.hpp"

namespace xrun::worker {

DeferredChecks::DeferredChecks(const CommContext& context)
    : context_(context), thread_(start_quiet_thread([this] { compare_as_they_come(); })) {}

DeferredChecks::~DeferredChecks() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void DeferredChecks::add(const Signature& signature) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(signature);
  }
  changed_.notify_all();
}

bool DeferredChecks::is_comparing(const Signature& signature) {
  const std::lock_guard lock(mutex_);
  return !waiting_.empty() && waiting_.front().sequence <= signature.sequence;
}

void DeferredChecks::await_idle() {
  const auto becomes_idle = [this] {
    std::unique_lock lock(mutex_);
    return waiting_.empty() ||
           changed_.wait_for(lock, interruption_slice, [this] { return waiting_.empty(); });
  };
  while (!becomes_idle()) check_for_interruption();
}

void DeferredChecks::compare_as_they_come() {
  for (std::unique_lock lock(mutex_);;) {
    changed_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const Signature signature = waiting_.front();
    lock.unlock();
    try {
      if (!context_.first_error.happened()) context_.host->run(signature, {});
    } catch (const std::exception&) {
      context_.first_error.take_current();
    }
    lock.lock();
    waiting_.pop_front();
    if (waiting_.empty()) changed_.notify_all();
  }
}

}  // namespace xrun::worker
