#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace xrun {

using WallTime = std::chrono::system_clock::time_point;

// xrun's exit status when the job is to run again. It is the one that SGE acts on.
inline constexpr int requeue_status = 99;

// What a scheduler says of a job's time, and of running it again.
struct JobStanding {
  enum class State {
    unknown,
    running,
    suspended,  // and its limit moves for as long as that lasts
    preempted,  // but it runs until its limit
    evicted,    // it is being ended, by preemption or at its limit
    requeued,
    cancelled,  // or ended in any other way
  };

  State state = State::unknown;
  std::optional<WallTime> limit;
  std::string why_limit_is_unknown;  // if empty, a job without `limit` has none
  std::string requeue_obstacle;
  int requeues = 0;  // so far
};

}  // namespace xrun
