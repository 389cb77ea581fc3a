#pragma once

#include "worker_lib/communicator.hpp"

namespace xrun::worker {

// While it lives, the child of any fork() disowns the communicator.
class ForkGuard {
 public:
  explicit ForkGuard(Communicator& communicator);
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();

 private:
  Communicator& communicator_;
};

}  // namespace xrun::worker
