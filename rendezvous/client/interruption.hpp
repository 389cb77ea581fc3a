// The check given to xrun_set_interrupt_check.
#pragma once

#include <stdexcept>

#include "common/text/duration.hpp"

namespace xrun {

// No wait that may be long sleeps for more than this between checks.
inline constexpr Duration interruption_slice = 50ms;

class Interrupted : public std::runtime_error {
 public:
  Interrupted() : runtime_error("interrupted") {}
};

void set_interrupt_check(int (*check)());

// Called after each sleep, with no lock held that xrun_abort takes. Throws Interrupted.
void check_for_interruption();

// While it lives, this thread makes no checks.
class Uninterrupted {
 public:
  Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted();
};

// Calls `wait_for(slice)` until its result is true or `timeout` has passed, and returns the last.
template <typename WaitFor>
auto wait_interruptibly(Duration timeout, const WaitFor& wait_for) {
  for (const Clock::time_point deadline = Clock::now() + timeout;;) {
    const Duration left = time_until(deadline);
    auto result = wait_for(std::min(left, interruption_slice));
    if (result || left == 0ms) return result;
    check_for_interruption();
    if (Clock::now() >= deadline) return result;
  }
}

void sleep_interruptibly(Duration time);

}  // namespace xrun
