#pragma once

#include <poll.h>

#include <span>

#include "worker_lib/core/watchdog.hpp"

namespace xrun::worker {

// One wait for one peer. It spins if there are cores to spare, then yields, then sleeps in slices.
class Wait {
 public:
  static constexpr Duration slice = StallDetector::slice;
  // Each is a system call. Spinning longer, or calling poll before recv, makes no clear difference.
  static constexpr int socket_spins = 16;

  // `spins` is how many tries are worth making before the first yield.
  Wait(const Watchdog& watchdog, int spins)
      : watchdog_(watchdog),
        spins_(watchdog.cores_to_spare_ ? spins : 0),
        spins_left_(spins_),
        record_(watchdog.journal_) {}
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;

  // Lets a moment pass. False once the caller should sleep instead. Inline, as it is the spin.
  bool pause() {
    if (spins_left_ == 0) return yield();
    --spins_left_;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
    return true;
  }

  // After progress that may be another's: it spins again, but the deadline runs on.
  void start_again() {
    spins_left_ = spins_;
    yields_ = 0;
  }

  // Called after each sleep. Throws if the job is aborted or the deadline has passed. A send
  // gives its socket.
  void check(int peer, int socket = -1);
  // Sleeps until a descriptor is ready, which gives true, or for a slice, and then checks.
  bool sleep_on(std::span<pollfd> descriptors, int peer);

 private:
  bool yield();

  const Watchdog& watchdog_;
  int spins_;
  int spins_left_;
  int yields_ = 0;
  Clock::time_point first_yield_{};
  StallDetector detector_;
  JournaledWait record_;
};

}  // namespace xrun::worker
