// Which of a writer's lines are finished, and what is shown of the others.
#include "launcher/io/screen/canvas.hpp"

#include <algorithm>
#include <span>

namespace xrun {
namespace {

bool are_blank(std::span<const CanvasLine> lines) {
  return std::ranges::all_of(lines, [](const CanvasLine& line) { return line.row.is_blank(); });
}

}  // namespace

void Canvas::feed(std::string_view prefix, std::string_view bytes) {
  prefix_ = prefix;
  std::string joined = std::exchange(unfinished_token_, {});
  if (!joined.empty()) bytes = joined.append(bytes);
  while (!bytes.empty()) {
    const TerminalToken token = first_token(bytes);
    bytes.remove_prefix(token.bytes.size());
    if (token.kind == TerminalToken::Kind::text && bytes.starts_with('\n') && is_idle()) {
      add_finished(prefix, token.bytes);
      bytes.remove_prefix(1);
    } else {
      take(token);
    }
  }
  while (std::ssize(lines_) > cursor_ + 1 && lines_.back().row.is_blank()) lines_.pop_back();
  if (column_ > 0 && column_ <= last_row_of_picture_.width()) here().paused_at = column_;
  finish_what_is_old();
}

void Canvas::tick() {
  if (++ticks_ - reached_at_ > ticks_between_pictures) reach_ = 0;
  finish_what_is_old();
}

void Canvas::write(std::string_view text) {
  finish_if_redrawn_from_here();
  if (hides_cursor_ && has_written_ && has_returned_) finish_above_cursor();
  // A terminal would show what is left of the old bar after the text.
  if (came_by_line_feed_ && here().is_drawn) here() = {};
  if (here().row.size() >
      (column_ < here().row.width() ? CanvasLine::largest_editable : longest_line))
    finish_all();
  CanvasLine& line = here();
  if (has_returned_) line.begin_drawing(column_);
  column_ = line.row.write(column_, text, pen_.style());
  line.prefix = prefix_;
  line.written_at = ++texts_;
  has_written_ = true;
  has_returned_ = came_by_line_feed_ = false;
  wraps_to_climb_ = wraps_in(column_);
}

void Canvas::return_carriage() {
  // tqdm clears a bar with spaces, to print a plain line in its place.
  const bool is_cleared = has_written_ && here().row.width() > 0 && here().row.is_blank();
  if (is_cleared) here() = {};
  has_returned_ = !is_cleared;
  came_by_line_feed_ = false;
  column_ = 0;
}

void Canvas::feed_line() {
  finish_if_redrawn_from_here();
  if (lift_line_off_bars()) return;
  const CanvasLine& line = here();
  const bool may_come_back =
      (hides_cursor_ || reach_ > 0 || line.is_drawn || line.row.is_blank()) && line.is_editable();
  move_down();
  column_ = 0;
  has_returned_ = false;
  came_by_line_feed_ = true;
  if (!may_come_back) finish_above_cursor();
}

void Canvas::leave_line() {
  if (here().row.is_blank()) here() = {.prefix = prefix_};
  has_written_ = came_by_line_feed_ = false;
}

void Canvas::move_down() {
  leave_line();
  here().left_at = ticks_;
  here().was_left_with_cursor_hidden = hides_cursor_;
  wraps_to_climb_ = 0;
  if (++cursor_ == std::ssize(lines_)) lines_.emplace_back();
  while (cursor_ > 0 && std::ssize(lines_) > window_.rows) finish_first();
}

void Canvas::move_up() {
  // tqdm and rich count a line as one row, also when the window has become too narrow for it.
  const bool counts_wraps = !hides_cursor_ && !here().is_bar() && !here().row.is_blank();
  if (wraps_to_climb_-- > 0 && counts_wraps) return;
  if (!here().is_editable()) finish_all();
  leave_line();
  const bool is_beyond = cursor_ == 0;
  if (!is_beyond) --cursor_;
  if (is_beyond && std::ssize(lines_) < window_.rows)
    lines_.insert(lines_.begin(), {.prefix = prefix_});
  wraps_to_climb_ = wraps_in(here().row.width());
  ++rows_climbed_;
  // tqdm comes back in the column where an inner bar ended. What is printed next is a stray line.
  if (column_ > 0 && !hides_cursor_ && (here().row.is_blank() || here().is_bar()))
    column_ = here().row.width();
  const bool is_taken_down = here().was_left_with_cursor_hidden && !hides_cursor_;
  if (!is_beyond && (here().row.is_blank() || here().is_bar() || is_taken_down)) return;
  reach_ = std::max(reach_, rows_climbed_);
  reached_at_ = ticks_;
}

// A writer that has gone up and erased all on its way has shown where its picture begins.
void Canvas::finish_if_redrawn_from_here() {
  if (std::exchange(rows_climbed_, 0) > 0 && are_blank(std::span(lines_).subspan(cursor_)))
    finish_above_cursor();
}

void Canvas::finish_what_is_old() {
  if (rests_in_picture()) return;
  const auto first_is_old = [this] { return ticks_ - lines_.front().left_at >= ticks_of_doubt; };
  // Until then, the rest of a picture may be on its way.
  if (is_below_picture() && first_is_old() && lift_lines_off_picture()) return;
  while (cursor_ > reach_ && first_is_old()) finish_first();
}

void Canvas::finish_above_cursor() {
  while (cursor_ > 0) finish_first();
}

void Canvas::finish_first() {
  const CanvasLine first = std::move(lines_.front());
  lines_.erase(lines_.begin());
  --cursor_;
  // After a stray line, a line feed is an empty stray line, and not the bar's end.
  add_finished(first.prefix, first.has_lost_a_line ? "" : first.row.bytes());
  if (!first.is_bar()) return;
  // tqdm closes an inner bar on the first row, and leaves the old one below.
  for (CanvasLine& line : std::span(lines_).subspan(cursor_)) {
    if (line.written_at < first.written_at && line.is_bar()) line = {};
  }
}

void Canvas::add_finished(std::string_view prefix, std::string_view bytes) {
  finished_.append(prefix).append(bytes) += '\n';
}

void Canvas::finish_all() {
  finish_above_cursor();
  for (const CanvasLine& line : lines_) {
    if (!line.row.is_blank()) add_finished(line.prefix, line.row.bytes());
  }
  start_afresh();
}

void Canvas::start_afresh() {
  lines_.assign(1, {});
  cursor_ = column_ = wraps_to_climb_ = rows_climbed_ = 0;
  has_returned_ = has_written_ = came_by_line_feed_ = false;
}

int Canvas::room() const { return std::max(window_.columns - columns_of(prefix_), 1); }

Canvas::Picture Canvas::picture() const {
  Picture picture;
  const int room = this->room();
  for (const CanvasLine& line : lines_) {
    if (line.row.is_blank() && (!hides_cursor_ || &line == &lines_.back())) continue;
    const bool is_cut =
        hides_cursor_ || !line.is_editable() || (line.is_drawn && !line.start_of_stray_text());
    const bool is_prompt =
        !is_cut && &line == &here() && &line == &lines_.back() && column_ >= line.row.width();
    const int last = is_cut ? 0 : is_prompt ? column_ / room : wraps_in(line.row.width());
    for (int i = std::max(last + 1 - window_.rows, 0); i <= last; ++i) {
      Row& row = picture.rows.emplace_back();
      row.write(0, line.prefix, "");
      row.append(line.row.part(i * room, (i + 1) * room));
    }
    if (rests_in_picture() && picture_height_ > 0 && &lines_.back() - &line >= picture_height_)
      picture.rows_of_log = picture.rows.size();
    if (is_prompt) picture.prompt_column = window_.columns - room + column_ % room;
  }
  return picture;
}

bool Canvas::is_blank() const { return are_blank(lines_); }

bool Canvas::is_idle() const {
  return lines_.size() == 1 && here().row.size() == 0 && column_ == 0 && !has_returned_ &&
         reach_ == 0 && !hides_cursor_ && !is_on_other_screen_ && pen_.style().empty() &&
         unfinished_token_.empty();
}

int Canvas::rows_above_cursor() const {
  int rows = wraps_in(column_);
  for (const CanvasLine& line : std::span(lines_).first(cursor_))
    rows += 1 + wraps_in(line.row.width());
  return rows;
}

int Canvas::rows_below_cursor() const { return static_cast<int>(lines_.size()) - 1 - cursor_; }

}  // namespace xrun
