#include "common/os/terminal.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include <cstdlib>

namespace xrun {

bool can_draw_on(int fd) {
  const char* type = std::getenv("TERM");
  return isatty(fd) != 0 && (type == nullptr || std::string_view(type) != "dumb");
}

WindowSize window_of(int terminal) {
  winsize size{};
  ioctl(terminal, TIOCGWINSZ, &size);
  return {size.ws_row > 0 ? size.ws_row : 24, size.ws_col > 0 ? size.ws_col : 80};
}

void set_window(int terminal, WindowSize window) {
  const winsize size{.ws_row = static_cast<unsigned short>(window.rows),
                     .ws_col = static_cast<unsigned short>(window.columns)};
  ioctl(terminal, TIOCSWINSZ, &size);
}

bool is_in_background_of(int terminal) {
  const pid_t foreground = tcgetpgrp(terminal);
  return foreground > 0 && foreground != getpgrp();
}

bool are_one_file(int first, int second) {
  struct stat one {};
  struct stat other {};
  if (fstat(first, &one) != 0 || fstat(second, &other) != 0) return false;
  if (one.st_dev == other.st_dev && one.st_ino == other.st_ino) return true;
  unsigned devices[2] = {};
  return S_ISCHR(one.st_mode) && S_ISCHR(other.st_mode) &&
         ioctl(first, TIOCGDEV, &devices[0]) == 0 && ioctl(second, TIOCGDEV, &devices[1]) == 0 &&
         devices[0] == devices[1];
}

Fd open_terminal_master() {
  Fd master(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  return master && unlockpt(master.get()) == 0 ? std::move(master) : Fd();
}

Fd open_terminal_slave(int master, int flags) {
  char name[64];
  if (master < 0 || ptsname_r(master, name, sizeof name) != 0) return {};
  return Fd(open(name, flags | O_NOCTTY | O_CLOEXEC));
}

std::optional<Pipe> make_output_terminal(WindowSize window) {
  Fd master = open_terminal_master();
  Fd slave = open_terminal_slave(master.get(), O_WRONLY);
  termios modes{};
  if (!slave || tcgetattr(slave.get(), &modes) != 0) return std::nullopt;
  cfmakeraw(&modes);
  modes.c_cc[VMIN] = 0;  // whoever opens it again to read finds it at its end
  if (tcsetattr(slave.get(), TCSANOW, &modes) != 0) return std::nullopt;
  set_window(slave.get(), window);
  return Pipe{std::move(master), std::move(slave)};
}

}  // namespace xrun
