// Stopping on SIGUSR1 or SIGUSR2, as `xrun --checkpoint-signal` sends them.
#pragma once

#include <xrun/xrun.hpp>

#include <array>
#include <csignal>

namespace example {

inline volatile std::sig_atomic_t has_been_signalled = 0;

inline void stop_on_user_signals() {
  for (const int number : {SIGUSR1, SIGUSR2})
    std::signal(number, [](int) { has_been_signalled = 1; });
}

// A collective. The signal finds the ranks at different steps, but they must all stop at one.
inline bool any_rank_must_stop(xrun::Communicator& comm) {
  std::array<int, 1> signalled{has_been_signalled};
  comm.allreduce(signalled, XRUN_MAX);
  return signalled[0] != 0;
}

}  // namespace example
