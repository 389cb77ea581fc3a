#pragma once

#include <string>
#include <string_view>

#include "common/text/duration.hpp"

namespace xrun {

// Holds back the unfinished last line of one stream, for as long as that helps.
class LineAssembler {
 public:
  static constexpr size_t longest_line = 4 << 20;
  // A prompt: nothing more is coming.
  static constexpr Duration quiet_limit = 250ms;
  // A row of dots that is never quiet. A bar redrawn with '\r' waits only for quiet_limit.
  static constexpr Duration age_limit = 2s;
  // The console can take a terminal's unfinished line back, so this only saves it work.
  static constexpr Duration terminal_limit = 20ms;

  explicit LineAssembler(bool is_terminal = false) : is_terminal_(is_terminal) {}

  // Returns what can be shown now.
  std::string feed(std::string_view bytes, Clock::time_point now);

  bool holds_something() const { return !held_.empty(); }
  // When to stop waiting for the rest of the line.
  Clock::time_point due() const;
  std::string take_held();
  // The stream has not been read for a while, which says nothing about its writer.
  void restart_clock(Clock::time_point now) { first_byte_at_ = last_byte_at_ = now; }

 private:
  bool is_terminal_;
  std::string held_;
  bool redraws_ = false;
  Clock::time_point first_byte_at_;
  Clock::time_point last_byte_at_;
};

}  // namespace xrun
