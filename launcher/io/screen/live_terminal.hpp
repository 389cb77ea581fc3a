#pragma once

#include "common/os/event_loop.hpp"
#include "launcher/io/screen/screen.hpp"

namespace xrun {

// Keeps a terminal up to date with its Screen.
class LiveTerminal {
 public:
  // Writes in order, off the loop.
  using Write = std::function<void(std::string bytes, Callback on_written)>;

  LiveTerminal(const EventLoop& loop, int fd, Write write);

  // No bytes say that what the writer has drawn is final.
  void print(Screen::Writer writer, std::string_view prefix, std::string_view bytes,
             Callback on_written);
  // Whatever is drawn is final. With `passes`, what comes next is from a job of one rank.
  void begin_afresh(bool passes);
  // Also draws the live rows again after put_away().
  void resize();
  void note_typed_line();
  bool line_is_open() const { return screen_.line_is_open(); }
  bool has_live_rows() const { return screen_.has_live_rows(); }

  // Takes the live rows off the terminal, until they next change.
  void put_away();
  // The same for a moment, in which another program can write.
  void step_aside();
  // The same, and nothing more is written until it is given back.
  void lend(bool lends);
  void note_borrowers_bytes(std::string_view bytes) { screen_.note_others_bytes(bytes); }

 private:
  void update();
  void tick();
  void paint(bool shows_live_rows);

  int fd_;
  Write write_;
  Screen screen_;
  Timer next_tick_;
  std::vector<Callback> unpainted_;
  int writes_under_way_ = 0;
  bool echoes_stdin_;
  bool is_lent_ = false;
};

}  // namespace xrun
