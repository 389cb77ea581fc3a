#pragma once

#include <algorithm>
#include <utility>

#include "common/text/duration.hpp"

namespace xrun {

// Times one wait in xrun_init. A long gap between looks means that the job was suspended, and
// counts for little.
class InitClock {
 public:
  static constexpr Duration warn_after = 10s;
  // How long to sleep between looks.
  static constexpr Duration slice = 250ms;

  // A limit of 0 is none.
  explicit InitClock(Duration limit) : limit_(limit) {}

  bool has_expired() { return limit_ > 0s && waited() >= limit_; }
  Duration left_up_to(Duration most) {
    if (limit_ == 0s) return most;
    return std::clamp(std::chrono::ceil<Duration>(limit_ - waited()), 0ms, most);
  }
  // True once.
  bool should_warn(Duration after = warn_after) {
    return waited() >= after && !std::exchange(warned_, true);
  }

 private:
  Clock::duration waited() {
    const Clock::time_point now = Clock::now();
    return waited_ += std::min<Clock::duration>(now - std::exchange(mark_, now), 10s);
  }

  Duration limit_;
  Clock::time_point mark_ = Clock::now();
  Clock::duration waited_{};
  bool warned_ = false;
};

}  // namespace xrun
