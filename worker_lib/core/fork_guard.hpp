#pragma once

#include <functional>

namespace xrun::worker {

// While it lives, the child of any fork() calls `disown`.
class ForkGuard {
 public:
  explicit ForkGuard(std::function<void()> disown);
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();

 private:
  std::function<void()> disown_;
};

}  // namespace xrun::worker
