#include "launcher/keyboard/user_terminal.hpp"

#include <unistd.h>

#include "common/os/process.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr size_t longest_open_line = 4096;

// Bracketed paste, the second screen and a hidden cursor, each with what turns it off.
constexpr std::pair<std::string_view, std::string_view> screen_modes[] = {
    {"\x1b[?2004h", "\x1b[?2004l"}, {"\x1b[?1049h", "\x1b[?1049l"}, {"\x1b[?25l", "\x1b[?25h"}};

void set_modes(const termios& modes) {
  const AllSignalsBlocked or_sigttou_would_stop_us;
  tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

}  // namespace

void UserTerminal::pass_keys() {
  termios modes{};
  if (passes_keys() || tcgetattr(STDIN_FILENO, &modes) != 0) return;
  modes_before_ = modes;
  modes.c_iflag &= ~(ICRNL | INLCR | IGNCR);
  modes.c_lflag &= ~(ICANON | ECHO | ECHONL | IEXTEN);
  modes.c_cc[VINTR] = _POSIX_VDISABLE;
  modes.c_cc[VMIN] = 1;
  modes.c_cc[VTIME] = 0;
  set_modes(modes);
}

void UserTerminal::restore_modes() {
  if (const std::optional<termios> modes = std::exchange(modes_before_, {})) set_modes(*modes);
}

void UserTerminal::reserve(bool reserves) {
  if (std::exchange(is_reserved_, reserves) != reserves) console_.lend_terminal(reserves);
}

void UserTerminal::write(std::string bytes, Callback on_written) {
  const bool was_reserved = is_reserved_;
  reserve(true);
  console_.write_for_borrower(std::move(bytes), std::move(on_written));
  reserve(was_reserved);
}

void UserTerminal::show(std::string bytes, Callback on_written) {
  for (const auto& [on, off] : screen_modes) {
    // Adding 1 puts npos first.
    const size_t last_on = bytes.rfind(on) + 1;
    const size_t last_off = bytes.rfind(off) + 1;
    if (last_on > last_off) undoings_.insert(off);
    if (last_on < last_off) undoings_.erase(off);
  }
  open_line_ += bytes;
  open_line_.erase(0, open_line_.rfind('\n') + 1);
  if (open_line_.size() > longest_open_line)
    open_line_.erase(0, open_line_.size() - longest_open_line);
  write(std::move(bytes), std::move(on_written));
}

// A line editor that moves between rows, or asks where the cursor is, cannot be replayed.
bool UserTerminal::can_redraw() const {
  for (size_t at = 0; (at = open_line_.find("\x1b[", at)) != std::string::npos; at += 2) {
    const size_t letter = open_line_.find_first_not_of("0123456789;?", at + 2);
    if (letter == open_line_.find_first_of("ABHJdn", letter)) return false;
  }
  return open_line_.size() < longest_open_line;
}

void UserTerminal::show_above_prompt(const std::string& message) {
  if (!can_redraw()) open_line_.clear();
  write((open_line_.empty() ? "" : "\r\x1b[K") + as_message(message) + open_line_);
}

void UserTerminal::clean_up() {
  std::string bytes;
  for (const std::string_view off : std::exchange(undoings_, {})) bytes += off;
  if (!open_line_.empty() && !open_line_.ends_with('\r')) bytes += '\n';
  open_line_.clear();
  if (!bytes.empty()) write(std::move(bytes));
}

}  // namespace xrun
