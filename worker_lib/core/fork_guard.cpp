#include "worker_lib/core/fork_guard.hpp"

#include <pthread.h>

#include <mutex>
#include <set>

namespace xrun::worker {
namespace {

struct Registry {
  std::mutex mutex;
  std::set<const std::function<void()>*> alive;
};

// Never destroyed, since a program may finalize from a static destructor of its own.
Registry& registry() {
  static Registry* const instance = [] {
    pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); },
                   [] {
                     for (const auto* disown : registry().alive) (*disown)();
                     registry().mutex.unlock();
                   });
    return new Registry;
  }();
  return *instance;
}

}  // namespace

ForkGuard::ForkGuard(std::function<void()> disown) : disown_(std::move(disown)) {
  const std::lock_guard lock(registry().mutex);
  registry().alive.insert(&disown_);
}

ForkGuard::~ForkGuard() {
  const std::lock_guard lock(registry().mutex);
  registry().alive.erase(&disown_);
}

}  // namespace xrun::worker
