#pragma once

#include "common/text/duration.hpp"

namespace xrun {

// While ranks are meeting: how long to sleep between looks, and when to warn.
inline constexpr Duration init_slice = 250ms;
inline constexpr Duration init_warning_time = 10s;

// Times one wait, leaving out time for which the process was suspended.
class Deadline {
 public:
  // A `limit` of 0 is none. A gap between two looks counts for at most `longest_gap`, since a
  // longer one means that the process was suspended. `waited` has passed already.
  explicit Deadline(Duration limit, Duration longest_gap = 10s, Duration waited = 0s)
      : limit_(limit), longest_gap_(longest_gap), waited_(waited) {}

  // For all of the process's waits, while a rank of its job is in a debugger.
  static void pause_all(bool pauses);

  bool has_expired();
  Duration left_up_to(Duration most);
  // True once.
  bool should_warn(Duration after = init_warning_time);

 private:
  Clock::duration look();

  Duration limit_;
  Duration longest_gap_;
  Clock::duration waited_;
  Clock::time_point last_look_ = Clock::now();
  bool warned_ = false;
};

}  // namespace xrun
