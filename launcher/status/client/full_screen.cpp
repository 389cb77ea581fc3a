#include "launcher/status/client/full_screen.hpp"

#include <fcntl.h>

#include "common/os/terminal.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// The alternate screen, with no cursor.
constexpr std::string_view enter_screen = "\x1b[?1049h\x1b[?25l";
constexpr std::string_view leave_screen = "\x1b[?25h\x1b[?1049l";

// No character is wider in cells than in bytes.
std::string clipped(const std::string& line, size_t columns) {
  std::string text = harmless(line);
  if (text.size() <= columns) return text;
  while (columns > 0 && (text[columns] & 0xC0) == 0x80) --columns;
  return text.substr(0, columns);
}

std::string screen_row(int row, const ViewLine& line, int columns) {
  const std::string_view style = line.style == ViewLine::Style::header ? "\x1b[7m"
                                 : line.style == ViewLine::Style::odd  ? "\x1b[1m"
                                                                       : "";
  return fmt::format("\x1b[{};1H\x1b[K{}{}\x1b[m", row + 1, style, clipped(line.text, columns));
}

}  // namespace

bool FullScreen::is_possible() {
  return can_draw_on(STDOUT_FILENO) && !is_in_background_of(STDOUT_FILENO);
}

FullScreen::FullScreen(const EventLoop& loop, std::function<void(char key)> on_key)
    : on_key_(std::move(on_key)) {
  // Stdin would not do, since making it non-blocking would affect the shell.
  if (Fd keyboard{open("/dev/tty", O_RDONLY | O_CLOEXEC)}) {
    keyboard_.emplace(loop, std::move(keyboard));
    watch_keys();
  }
  take();
}

void FullScreen::watch_keys() {
  keyboard_->when_readable([this] {
    char keys[256];
    const std::optional<size_t> size = read_available(keyboard_->get(), keys, sizeof keys);
    if (size != 0) watch_keys();
    for (const char key : std::string_view(keys, size.value_or(0))) on_key_(key);
  });
}

void FullScreen::take() {
  if (std::exchange(is_taken_, true)) return;
  if (keyboard_) {
    // In the background, this stops us before the shell's modes are read.
    tcdrain(keyboard_->get());
    tcgetattr(keyboard_->get(), &usual_modes_);
    termios modes = usual_modes_;
    modes.c_lflag &= ~(ICANON | ECHO);
    modes.c_cc[VMIN] = 1;
    modes.c_cc[VTIME] = 0;
    tcsetattr(keyboard_->get(), TCSANOW, &modes);
  }
  write_all(STDOUT_FILENO, enter_screen);
}

void FullScreen::give_back() {
  if (!std::exchange(is_taken_, false)) return;
  write_all(STDOUT_FILENO, leave_screen);
  if (keyboard_) tcsetattr(keyboard_->get(), TCSANOW, &usual_modes_);
}

void FullScreen::draw(const std::vector<ViewLine>& lines, const std::string& footer) const {
  if (!is_taken_) return;
  const auto [rows, columns] = window_of(STDOUT_FILENO);
  std::string picture;
  for (int row = 0; row < rows - 1; ++row)
    picture += screen_row(row, row < std::ssize(lines) ? lines[row] : ViewLine(), columns);
  write_all(STDOUT_FILENO, picture + screen_row(rows - 1, {footer}, columns));
}

}  // namespace xrun
