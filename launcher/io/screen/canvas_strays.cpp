// Stray lines: those that a rank prints while its own bar or picture is up, without clearing that
// first. A terminal would add them to it, and the next redraw would garble or erase them.
#include <algorithm>
#include <functional>

#include "launcher/io/screen/canvas.hpp"

namespace xrun {
namespace {

// The share of the model's bytes, other than spaces, that the text has in the same place.
double likeness(std::string_view model, std::string_view text) {
  int all = 0;
  int same = 0;
  for (size_t i = 0; i < model.size(); ++i) {
    if (model[i] == ' ') continue;
    ++all;
    if (i < text.size() && text[i] == model[i]) ++same;
  }
  return static_cast<double>(same) / std::max(all, 1);
}

}  // namespace

// At a line feed. The line goes above tqdm's bars, and they stay where they are.
bool Canvas::lift_line_off_bars() {
  if (!has_written_) return false;
  std::optional<int> start = here().start_of_stray_text();
  const bool is_plain = !here().is_drawn && !here().row.is_blank() && !hides_cursor_ && reach_ == 0;
  if (is_plain &&
      std::any_of(lines_.begin() + cursor_, lines_.end(), std::mem_fn(&CanvasLine::is_bar)))
    start = 0;
  if (!start || column_ <= *start) return false;
  finish_above_cursor();
  add_finished(prefix_, here().row.part(*start).bytes());
  here().row = here().row.part(0, *start);
  here().has_lost_a_line = *start > 0;
  column_ = *start;
  has_returned_ = false;
  return true;
}

// rich erases its picture from the last row up, and leaves the cursor at the end of the new one.
void Canvas::note_erasing_of_row() {
  if (!hides_cursor_ || !here().is_editable()) return;
  if (rows_climbed_ > 0) {
    if (picture_height_ > 0) picture_height_ = rows_climbed_ + 1;
    return;
  }
  if (has_returned_ && is_below_picture() && !lift_lines_off_picture()) finish_above_cursor();
  if (!has_written_ || here().row.is_blank()) return;
  last_row_of_picture_ = here().row;
  picture_height_ = 1;
}

bool Canvas::is_below_picture() const {
  return picture_height_ > 0 && cursor_ > 0 && rows_below_cursor() == 0 && here().row.size() == 0;
}

// The picture is taken to end as the one before it did. False if no row looks like that.
bool Canvas::lift_lines_off_picture() {
  const std::string model = last_row_of_picture_.text();
  int last = -1;
  double best = 0.5;
  for (int i = 0; i < cursor_; ++i) {
    const double score = likeness(model, lines_[i].row.text());
    if (score >= best) std::tie(last, best) = std::pair(i, score);
  }
  if (last < 0) return false;
  for (; last >= picture_height_; --last) finish_first();
  Row& row = lines_[last].row;
  const int end = std::min(lines_[last].paused_at, last_row_of_picture_.width());
  add_finished(prefix_, row.part(end).bytes());
  row = row.part(0, end);
  for (int i = last + 1; i < cursor_; ++i) add_finished(lines_[i].prefix, lines_[i].row.bytes());
  lines_.resize(last + 1);
  cursor_ = last;
  column_ = has_returned_ ? 0 : end;
  has_written_ = true;
  came_by_line_feed_ = false;
  return true;
}

}  // namespace xrun
