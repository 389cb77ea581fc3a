#include "launcher/io/screen/screen.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/os/flood.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// Not from the first column: at the top left, tmux would keep what is erased in its history.
constexpr std::string_view erase_from_this_row = "\r\x1b[K\x1b[C\x1b[J\r";

std::string cursor_move(int steps, char letter) {
  return steps > 0 ? fmt::format("\x1b[{}{}", steps, letter) : "";
}

}  // namespace

void Screen::write(Writer writer, std::string_view prefix, std::string_view bytes) {
  if (passing_ != writer || !prefix.empty()) stop_passing();
  const bool is_alone = canvases_.empty() && shown_.rows.empty() && !must_erase_;
  if (may_pass_ && is_alone && writer >= 0 && prefix.empty()) passing_ = writer;
  if (passing_) add_on_new_line(bytes);
  const auto canvas = canvases_.try_emplace(writer, window_).first;
  canvas->second.feed(prefix, bytes);
  collect(canvas);
}

void Screen::add_on_new_line(std::string_view bytes) {
  if (!bytes.empty() && std::exchange(was_left_open_, false)) ready_ += '\n';
  ready_ += bytes;
}

Screen::Canvases::iterator Screen::collect(Canvases::iterator writer) {
  const std::string finished = writer->second.take_finished();
  if (!passing_) add_on_new_line(finished);
  if (!writer->second.is_idle()) return ++writer;
  passing_.reset();
  return canvases_.erase(writer);
}

void Screen::end(Writer writer) {
  auto ended = canvases_.extract(writer);
  if (ended.empty()) return;
  Canvas& canvas = ended.mapped();
  if (std::exchange(passing_, std::nullopt)) {
    ready_ += canvas.codes_that_undo_modes();
    if (canvas.is_on_other_screen()) return;
    ready_ += cursor_move(canvas.rows_below_cursor(), 'B');
    was_left_open_ = canvas.line_is_open();
  } else {
    canvas.finish_all();
    add_on_new_line(canvas.take_finished());
  }
}

void Screen::end_all() {
  while (!canvases_.empty()) end(canvases_.begin()->first);
}

void Screen::stop_passing() {
  if (!passing_) return;
  const Canvas& canvas = canvases_.at(*std::exchange(passing_, std::nullopt));
  ready_ += canvas.codes_that_undo_modes();
  if (!canvas.is_on_other_screen()) ready_ += cursor_move(canvas.rows_above_cursor(), 'A');
  ready_ += erase_from_this_row;
}

void Screen::resize(WindowSize window) {
  if (std::exchange(window_, window) != window && !shown_.rows.empty()) must_erase_ = true;
}

void Screen::note_typed_line() {
  const auto prompter = canvases_.find(passing_.value_or(shown_.prompter.value_or(-1)));
  if (prompter != canvases_.end()) {
    prompter->second.forget_prompt();
    collect(prompter);
  }
  must_erase_ = must_erase_ || !shown_.rows.empty();
  shown_ = {.hides_cursor = shown_.hides_cursor};
  was_left_open_ = false;
}

void Screen::note_others_bytes(std::string_view bytes) {
  const std::string text = without_escapes(bytes);
  if (const size_t last = text.find_last_not_of('\r'); last != std::string::npos)
    was_left_open_ = text[last] != '\n';
}

void Screen::tick() {
  for (auto writer = canvases_.begin(); writer != canvases_.end(); writer = collect(writer))
    writer->second.tick();
}

bool Screen::needs_ticks() const {
  return std::ranges::any_of(canvases_, [](const auto& each) { return each.second.needs_ticks(); });
}

bool Screen::line_is_open() const {
  return std::ranges::any_of(canvases_, [](const auto& each) { return !each.second.is_blank(); });
}

bool Screen::is_urgent() const { return ready_.size() > (shown_.rows.empty() ? 0 : size_of_flood); }

// A prompt comes first, where the cursor is, and then what will soon scroll. A quarter of the
// window is left for finished lines, unless the first writer needs it.
Screen::Picture Screen::compose() const {
  const size_t most_rows = window_.rows - window_.rows / 4;
  std::vector<Row> rows;
  size_t rows_on_top = 0;
  Picture picture;
  int left_out = 0;
  for (const auto& [writer, canvas] : canvases_) {
    if (canvas.is_blank()) continue;
    const Canvas::Picture own = left_out > 0 ? Canvas::Picture{} : canvas.picture();
    if (left_out > 0 || (!rows.empty() && rows.size() + own.rows.size() > most_rows)) {
      ++left_out;
      continue;
    }
    const bool prompts = own.prompt_column && !picture.prompter;
    const auto rest = prompts ? own.rows.end() : own.rows.begin() + own.rows_of_log;
    rows.insert(rows.begin() + (prompts ? 0 : rows_on_top), own.rows.begin(), rest);
    rows_on_top += rest - own.rows.begin();
    rows.insert(rows.end(), rest, own.rows.end());
    picture.hides_cursor = picture.hides_cursor || canvas.hides_cursor();
    if (!prompts) continue;
    picture.prompter = writer;
    picture.cursor_row = static_cast<int>(own.rows.size()) - 1;
    picture.cursor_column = *own.prompt_column;
  }
  if (left_out > 0) rows.emplace_back().write(0, "... and " + count_of(left_out, "more rank"), "");
  add_rows(rows, picture);
  if (picture.prompter) picture.hides_cursor = false;
  return picture;
}

// The last that fit.
void Screen::add_rows(const std::vector<Row>& rows, Picture& picture) const {
  const int first = std::max(static_cast<int>(rows.size()) - window_.rows, 0);
  picture.cursor_row = std::max(picture.cursor_row - first, 0);
  for (auto row = rows.begin() + first; row != rows.end(); ++row) {
    // After a full row, that code would erase its last character.
    const bool is_full = row->width() >= window_.columns;
    picture.rows.push_back(is_full ? row->part(0, window_.columns).bytes()
                                   : row->bytes() + "\x1b[K");
  }
}

std::string Screen::paint(bool shows_live_rows) {
  Picture next = shows_live_rows && !passing_ ? compose() : Picture{};
  if (ready_.empty() && next == shown_ && !must_erase_) return "";
  std::string bytes = next.hides_cursor && !shown_.hides_cursor ? "\x1b[?25l" : "";
  bytes += cursor_move(shown_.cursor_row, 'A');
  // Otherwise each row is overwritten, which cannot flicker.
  const bool must_move_rows = !ready_.empty() || next.rows.size() < shown_.rows.size();
  if (std::exchange(must_erase_, false) || (must_move_rows && !shown_.rows.empty()))
    bytes += erase_from_this_row;
  if (shown_.hides_cursor && !next.hides_cursor) bytes += "\x1b[?25h";
  bytes += std::exchange(ready_, {});
  if (!next.rows.empty()) {
    if (std::exchange(was_left_open_, false)) bytes += '\n';
    // With wrapping off, since a terminal may think a character wider than we do.
    bytes += "\r\x1b[?7l" + join(next.rows, "\r\n") + "\x1b[?7h\r";
    bytes += cursor_move(static_cast<int>(next.rows.size()) - 1 - next.cursor_row, 'A');
    bytes += cursor_move(next.cursor_column, 'C');
  }
  shown_ = std::move(next);
  return bytes;
}

}  // namespace xrun
