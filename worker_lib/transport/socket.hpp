#pragma once

#include <memory>

#include "common/os/fd.hpp"
#include "worker_lib/core/fork_guard.hpp"

namespace xrun::worker {

// Closed in a forked child, which would otherwise keep the rank looking alive.
class UninheritedFd {
 public:
  explicit UninheritedFd(Fd descriptor) : descriptor_(std::move(descriptor)) {}
  int get() const { return descriptor_.get(); }

 private:
  Fd descriptor_;
  ForkGuard guard_{[this] { descriptor_.reset(); }};
};

using Socket = std::unique_ptr<UninheritedFd>;

// Null for an empty descriptor.
inline Socket keep_from_children(Fd descriptor) {
  return descriptor ? std::make_unique<UninheritedFd>(std::move(descriptor)) : nullptr;
}

}  // namespace xrun::worker
