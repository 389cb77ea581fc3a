// What each of a terminal's codes does to a Canvas. Others are dropped, among them questions, whose
// answers would reach no rank.
#include <algorithm>

#include "common/text/text.hpp"
#include "launcher/io/screen/canvas.hpp"

namespace xrun {

void Canvas::take(const TerminalToken& token) {
  switch (token.kind) {
    case TerminalToken::Kind::text: return write(token.bytes);
    case TerminalToken::Kind::control: return take_control(token.bytes.front());
    case TerminalToken::Kind::sequence:
      return take_sequence(token.parameters(), token.bytes.back());
    case TerminalToken::Kind::string: return take_string(token.bytes);
    case TerminalToken::Kind::escape:
      if (token.bytes[1] == 'M') move_up();
      if (token.bytes[1] == '7' || token.bytes[1] == '8')
        take_sequence("", token.bytes[1] == '7' ? 's' : 'u');
      return;
    case TerminalToken::Kind::unfinished: unfinished_token_ = token.bytes; return;
    case TerminalToken::Kind::broken: return;
  }
}

void Canvas::take_control(char byte) {
  constexpr int tab_columns = 8;
  switch (byte) {
    case '\n':
    case '\v':
    case '\f': return feed_line();
    case '\r': return return_carriage();
    case '\b': column_ = std::max(column_ - 1, 0); return;
    case '\t':
      if (column_ < static_cast<int>(longest_line)) column_ += tab_columns - column_ % tab_columns;
      return;
    case '\a': finished_ += byte; return;
  }
}

void Canvas::take_sequence(std::string_view parameters, char letter) {
  if (parameters.starts_with('?') && (letter == 'h' || letter == 'l'))
    return set_modes(parameters.substr(1), letter == 'h');
  if (parameters.find_first_not_of("0123456789;:") != std::string_view::npos) return;
  if (letter == 'm') return pen_.take_attributes(parameters);
  const std::vector<std::string_view> fields = split(parameters, ';');
  const int first = parse_int(fields.front(), 0, INT_MAX).value_or(0);
  const int rows = std::clamp(first, 1, window_.rows);
  const int columns = std::clamp(first, 1, window_.columns);
  if (letter == 'E' || letter == 'F') return_carriage();
  switch (letter) {
    case 'A':
    case 'F':
      for (int i = 0; i < rows; ++i) move_up();
      return;
    case 'B':
    case 'E': return go_to_row(cursor_ + rows);
    case 'C': column_ = std::max(column_, std::min(column_ + columns, room() - 1)); return;
    case 'D': column_ = std::max(column_ - std::max(first, 1), 0); return;
    case 'G':
      return_carriage();
      column_ = columns - 1;
      return;
    case 'H':
    case 'f': go_to_row(rows - 1); return take_sequence(fields.size() > 1 ? fields[1] : "", 'G');
    case 'd': return go_to_row(rows - 1);
    case 'J': return erase_in_window(first);
    case 'K': return erase_in_line(first);
    case 's': saved_column_ = column_; return;
    case 'u': column_ = saved_column_; return;
  }
}

// Rows count from the first that is kept.
void Canvas::go_to_row(int row) {
  if (!here().is_editable()) finish_all();
  for (int steps = row - cursor_; steps > 0; --steps) move_down();
  while (cursor_ > row) {
    wraps_to_climb_ = 0;
    move_up();
  }
}

void Canvas::set_modes(std::string_view modes, bool is_on) {
  for (const std::string_view mode : split(modes, ';')) {
    if (mode == "25") {
      if (is_on && hides_cursor_) reach_ = picture_height_ = 0;
      hides_cursor_ = !is_on;
    } else if ((mode == "47" || mode == "1047" || mode == "1049") && is_on != is_on_other_screen_) {
      is_on ? finish_all() : start_afresh();
      is_on_other_screen_ = is_on;
    }
  }
}

// A title or an image is passed on once, and has no place in a line.
void Canvas::take_string(std::string_view string) {
  const bool is_question = string.ends_with("?\a") || string.ends_with("?\x1b\\") ||
                           string.starts_with("\x1bP$q") || string.starts_with("\x1bP+q");
  if (!pen_.take_link(string) && !is_question) finished_ += string;
}

void Canvas::erase_in_line(int which) {
  if (which == 2) note_erasing_of_row();
  Row& row = here().row;
  if (which == 0 && column_ >= row.width()) return;
  if (!here().is_editable()) return finish_all();
  if (which == 1) {
    row.write(0, std::string(std::min(column_ + 1, row.width()), ' '), "");
  } else {
    row = row.part(0, which == 0 ? column_ : 0);
    here().paused_at = INT_MAX;
  }
}

void Canvas::erase_in_window(int which) {
  if (which > 2) return;
  erase_in_line(which);
  if (which != 1) lines_.resize(cursor_ + 1);
  for (int i = 0; which != 0 && i < cursor_; ++i) lines_[i].row = {};
}

std::string Canvas::codes_that_undo_modes() const {
  std::string codes(Pen::end_of(pen_.style()));
  if (is_on_other_screen_) codes += "\x1b[?1049l";
  if (hides_cursor_) codes += "\x1b[?25h";
  return codes;
}

}  // namespace xrun
