#include "worker_lib/fork_guard.hpp"

#include <pthread.h>

#include <set>

namespace xrun::worker {
namespace {

struct Registry {
  std::mutex mutex;
  std::set<Communicator*> alive;
};

// Never destroyed, since a program may finalize from a static destructor of its own.
Registry& registry() {
  static Registry* const instance = [] {
    pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); },
                   [] {
                     for (Communicator* communicator : registry().alive) communicator->disown();
                     registry().mutex.unlock();
                   });
    return new Registry;
  }();
  return *instance;
}

}  // namespace

ForkGuard::ForkGuard(Communicator& communicator) : communicator_(communicator) {
  const std::lock_guard lock(registry().mutex);
  registry().alive.insert(&communicator);
}

ForkGuard::~ForkGuard() {
  const std::lock_guard lock(registry().mutex);
  registry().alive.erase(&communicator_);
}

}  // namespace xrun::worker
