#pragma once

#include <optional>
#include <string>

#include "common/text/duration.hpp"

namespace xrun {

// Merges what many writers send to one file, so that no line holds words from two of them.
class OutputFormatter {
 public:
  static constexpr int launcher = -1;
  static constexpr int borrower = -2;  // of the terminal

  // `prefix` begins each of the writer's lines.
  std::string format(int writer, std::string_view prefix, std::string bytes);
  bool line_is_open() const { return owner_of_open_line_.has_value(); }

 private:
  std::optional<int> owner_of_open_line_;
  bool open_line_redraws_ = false;
};

// "2026-01-31T09:30:05.123", in local time, for what happened that long ago.
std::string timestamp(Duration age);

}  // namespace xrun
