#pragma once

#include "common/os/environment.hpp"
#include "worker_lib/core/first_error.hpp"
#include "worker_lib/transport/switchboard.hpp"

namespace xrun::worker {

// What the communicators from one xrun_init share. They fail together, since a rank that gives up
// on one would leave its peers in the others waiting.
struct Job {
  Job(const Environment& environment, std::optional<Duration> own_stall_timeout);

  // Any error but a refusal is final, and goes to all ranks.
  template <typename Body>
  void attempt(const Body& body) {
    try {
      body();
    } catch (const std::invalid_argument&) {
      throw;
    } catch (const std::exception&) {
      failure_thrown = true;
      throw Aborted(first_error.take_current());
    }
  }

  World world;
  FirstError first_error;
  CallLogWriter call_log{world};
  Duration stall_timeout;
  std::optional<Switchboard> switchboard;    // a world of one has none
  std::atomic<bool> failure_thrown = false;  // to the program
  // In a forked child, which must neither disturb the peers nor keep the rank looking alive.
  bool is_disowned = false;
  ForkGuard fork_guard;
};

}  // namespace xrun::worker
