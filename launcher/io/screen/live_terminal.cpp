#include "launcher/io/screen/live_terminal.hpp"

#include <unistd.h>

#include "common/os/terminal.hpp"

namespace xrun {
namespace {

// Live rows are drawn this often at most. A bar that is cleared and redrawn meanwhile never blinks.
constexpr Duration tick_period = 20ms;

}  // namespace

LiveTerminal::LiveTerminal(const EventLoop& loop, int fd, Write write)
    : fd_(fd),
      write_(std::move(write)),
      screen_(window_of(fd)),
      next_tick_(loop),
      echoes_stdin_(are_one_file(STDIN_FILENO, fd)) {}

void LiveTerminal::print(Screen::Writer writer, std::string_view prefix, std::string_view bytes,
                         Callback on_written) {
  bytes.empty() ? screen_.end(writer) : screen_.write(writer, prefix, bytes);
  unpainted_.push_back(std::move(on_written));
  update();
}

void LiveTerminal::begin_afresh(bool passes) {
  screen_.end_all();
  screen_.allow_passing(passes);
  paint(false);
}

void LiveTerminal::resize() {
  screen_.resize(window_of(fd_));
  update();
}

void LiveTerminal::note_typed_line() {
  if (!echoes_stdin_ || is_lent_) return;
  screen_.note_typed_line();
  update();
}

void LiveTerminal::put_away() {
  screen_.stop_passing();
  paint(false);
}

void LiveTerminal::step_aside() {
  paint(false);
  next_tick_.start(2 * tick_period, [this] { tick(); });
}

void LiveTerminal::lend(bool lends) {
  if (lends) put_away();
  is_lent_ = lends;
  update();
}

void LiveTerminal::update() {
  if (is_lent_) return;
  if (!next_tick_.pending()) next_tick_.start(tick_period, [this] { tick(); });
  if (writes_under_way_ == 0 && screen_.is_urgent()) paint(true);
}

// While the terminal is behind, so are the writers' next bytes, and no line grows old.
void LiveTerminal::tick() {
  if (writes_under_way_ > 0 || is_lent_) return update();
  screen_.tick();
  paint(true);
  if (screen_.needs_ticks()) update();
}

void LiveTerminal::paint(bool shows_live_rows) {
  // In the background, they would be drawn over whatever the user is doing.
  std::string bytes = screen_.paint(shows_live_rows && !is_in_background_of(fd_));
  const auto report = [callbacks = std::exchange(unpainted_, {})] {
    for (const Callback& callback : callbacks) callback();
  };
  if (bytes.empty()) return report();
  ++writes_under_way_;
  write_(std::move(bytes), [this, report] {
    --writes_under_way_;
    report();
    if (screen_.is_urgent()) update();
  });
}

}  // namespace xrun
