#pragma once

#include <cstdint>
#include <optional>

#include "launcher/io/screen/row.hpp"

namespace xrun {

// A row that its writer may still change, and what is known of how it came about.
struct CanvasLine {
  // In bytes. A longer one is only added to, since each change costs a pass over it.
  static constexpr size_t largest_editable = 16 << 10;

  Row row;
  std::string prefix;
  int64_t left_at = 0;     // the tick at which the cursor went down from it
  int64_t written_at = 0;  // in the order of the writer's texts
  bool is_drawn = false;   // begun after a carriage return, as a bar is
  bool was_left_with_cursor_hidden = false;
  int paused_at = INT_MAX;  // a column at which a write ended, if this may end a picture
  // Of a bar.
  bool has_lost_a_line = false;  // one was lifted off it since it was drawn
  bool has_own_tail = false;     // its format goes on after the bracket
  int earlier_end = 0;           // up to which tqdm pads it with spaces

  bool is_editable() const { return row.size() <= largest_editable; }
  // The column after the "[00:05<00:20, 9.5it/s]" with which tqdm ends a bar. Nothing if it is
  // none.
  std::optional<int> end_of_bar() const;
  bool is_bar() const { return end_of_bar().has_value(); }
  // Where text begins that was printed while the bar was up.
  std::optional<int> start_of_stray_text() const;
  // For text that follows a carriage return.
  void begin_drawing(int column);
};

}  // namespace xrun
