#pragma once

#include <algorithm>
#include <utility>

#include "common/os/window_size.hpp"
#include "common/text/escapes.hpp"
#include "launcher/io/screen/canvas_line.hpp"
#include "launcher/io/screen/pen.hpp"

namespace xrun {

// One writer's terminal, as if it had that to itself. It keeps only the lines that the writer may
// yet go back to, at most a window's height of them, and gives the others up as finished.
//
// No code says that a line is finished. A plain one is at its line feed. One that is blank, drawn
// or part of a picture is when the writer redraws only what is below it, or after a while.
class Canvas {
 public:
  static constexpr size_t longest_line = 4 << 20;
  // tqdm goes down to an inner bar with a line feed, and comes up again in another write.
  static constexpr int ticks_of_doubt = 25;
  // For so long, a writer that has redrawn some lines is expected to do so again.
  static constexpr int ticks_between_pictures = 500;

  // What there is to show, cut or wrapped to the window's width.
  struct Picture {
    std::vector<Row> rows;
    size_t rows_of_log = 0;            // so many of the first are probably finished lines
    std::optional<int> prompt_column;  // in the last row, if that may be a prompt
  };

  // The window outlives it.
  explicit Canvas(const WindowSize& window) : window_(window) {}

  void feed(std::string_view prefix, std::string_view bytes);
  void tick();
  // The writer has gone, or its lines are final for another reason.
  void finish_all();
  // The terminal has echoed an answer to its prompt, and keeps what is up to there.
  void forget_prompt() { start_afresh(); }
  // Whole lines, each with its prefix and colours.
  std::string take_finished() { return std::exchange(finished_, {}); }

  Picture picture() const;
  bool is_blank() const;
  bool line_is_open() const { return !here().row.is_blank() || rows_below_cursor() > 0; }
  // As good as a new one.
  bool is_idle() const;
  bool needs_ticks() const { return reach_ > 0 || (cursor_ > 0 && !rests_in_picture()); }
  bool hides_cursor() const { return hides_cursor_; }

  // For a terminal that has been given the writer's own bytes.
  std::string codes_that_undo_modes() const;
  int rows_above_cursor() const;
  int rows_below_cursor() const;
  bool is_on_other_screen() const { return is_on_other_screen_; }

 private:
  CanvasLine& here() { return lines_[cursor_]; }
  const CanvasLine& here() const { return lines_[cursor_]; }
  int room() const;
  int wraps_in(int columns) const { return std::max(columns - 1, 0) / room(); }
  // As rich's does between two redraws, which may be minutes apart.
  bool rests_in_picture() const { return hides_cursor_ && !here().row.is_blank(); }

  // In canvas_codes.cpp.
  void take(const TerminalToken& token);
  void take_control(char byte);
  void take_sequence(std::string_view parameters, char letter);
  void set_modes(std::string_view modes, bool is_on);
  void take_string(std::string_view string);
  void erase_in_line(int which);
  void erase_in_window(int which);
  void go_to_row(int row);

  // In canvas_strays.cpp.
  bool lift_line_off_bars();
  void note_erasing_of_row();
  bool is_below_picture() const;
  bool lift_lines_off_picture();

  void write(std::string_view text);
  void return_carriage();
  void feed_line();
  void leave_line();
  void move_down();
  void move_up();
  void finish_if_redrawn_from_here();
  void finish_what_is_old();
  void finish_above_cursor();
  void finish_first();
  void add_finished(std::string_view prefix, std::string_view bytes);
  void start_afresh();

  const WindowSize& window_;
  std::vector<CanvasLine> lines_{1};
  int cursor_ = 0;
  int column_ = 0;
  int saved_column_ = 0;
  Pen pen_;
  std::string prefix_;
  std::string unfinished_token_;
  std::string finished_;
  bool hides_cursor_ = false;
  bool is_on_other_screen_ = false;

  // What the cursor has done on this line, and how it came there.
  bool has_returned_ = false;  // since the last text
  bool has_written_ = false;
  bool came_by_line_feed_ = false;  // and has done nothing since
  int wraps_to_climb_ = 0;
  int rows_climbed_ = 0;  // since the last text or line feed

  // Of the last picture that it erased, since it hid the cursor.
  int picture_height_ = 0;
  Row last_row_of_picture_;

  int reach_ = 0;  // how far up it has lately gone to redraw
  int64_t reached_at_ = 0;
  int64_t ticks_ = 0;
  int64_t texts_ = 0;
};

}  // namespace xrun
