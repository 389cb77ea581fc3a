#include "rendezvous/client/deadline.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

namespace xrun {
namespace {

std::atomic<bool> are_paused = false;

}  // namespace

void Deadline::pause_all(bool pauses) { are_paused = pauses; }

bool Deadline::has_expired() { return limit_ > 0s && look() >= limit_; }

Duration Deadline::left_up_to(Duration most) {
  if (limit_ == 0s) return most;
  return std::clamp(std::chrono::ceil<Duration>(limit_ - look()), 0ms, most);
}

bool Deadline::should_warn(Duration after) {
  return look() >= after && !std::exchange(warned_, true);
}

Clock::duration Deadline::look() {
  const Clock::time_point now = Clock::now();
  const Clock::duration gap = now - std::exchange(last_look_, now);
  return are_paused ? waited_ : waited_ += std::min<Clock::duration>(gap, longest_gap_);
}

}  // namespace xrun
