#pragma once

#include <map>

#include "launcher/io/screen/canvas.hpp"

namespace xrun {

// One terminal for many writers. Finished lines scroll, and below them is what each writer is
// still drawing. It writes nothing itself.
//
// The cursor rests at the top of the live rows, so that a redraw never goes up. It then erases no
// line that another program has written meanwhile, and survives a resize that wraps the rows anew.
class Screen {
 public:
  // Live rows are in this order. Those below 0 are no ranks.
  using Writer = int64_t;

  explicit Screen(WindowSize window) : window_(window) {}
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;

  // For a job of one rank. Its bytes then go out untouched, while nobody else has any.
  void allow_passing(bool allows) { may_pass_ = allows; }
  void write(Writer writer, std::string_view prefix, std::string_view bytes);
  // What it has drawn becomes finished lines.
  void end(Writer writer);
  void end_all();
  // Makes what was passed through into live rows, which can be put away.
  void stop_passing();

  void resize(WindowSize window);
  // The terminal has echoed a line that the user typed.
  void note_typed_line();
  // Somebody else has written these while no live rows were shown.
  void note_others_bytes(std::string_view bytes);
  void tick();
  bool needs_ticks() const;
  bool line_is_open() const;
  bool has_live_rows() const { return !shown_.rows.empty(); }

  // There are lines that should not wait for the live rows' next turn.
  bool is_urgent() const;
  // The bytes that bring the terminal up to date.
  std::string paint(bool shows_live_rows = true);

 private:
  struct Picture {
    std::vector<std::string> rows;
    int cursor_row = 0;
    int cursor_column = 0;
    std::optional<Writer> prompter;
    bool hides_cursor = false;

    bool operator==(const Picture&) const = default;
  };
  using Canvases = std::map<Writer, Canvas>;

  void add_on_new_line(std::string_view bytes);
  // Returns the next.
  Canvases::iterator collect(Canvases::iterator writer);
  Picture compose() const;
  void add_rows(const std::vector<Row>& rows, Picture& picture) const;

  WindowSize window_;
  Canvases canvases_;  // of the writers that are not idle
  std::string ready_;  // to be written where the live rows begin
  Picture shown_;
  bool must_erase_ = false;  // what is shown is no longer as it was drawn
  bool may_pass_ = false;
  std::optional<Writer> passing_;
  bool was_left_open_ = false;  // by bytes that went out untouched
};

}  // namespace xrun
