#include "rendezvous/client/deadline.hpp"

#include <algorithm>
#include <utility>

namespace xrun {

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
  return waited_ += std::min<Clock::duration>(now - std::exchange(last_look_, now), longest_gap_);
}

}  // namespace xrun
