#include "agent/debuggers/debugger_terminal.hpp"

#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>

#include "common/os/terminal.hpp"

namespace xrun {
namespace {

// More than a pty holds, but a limit for a program that keeps writing.
constexpr size_t most_taken = 256 << 10;

termios modes_of(int terminal) {
  termios modes{};
  tcgetattr(terminal, &modes);
  return modes;
}

std::string read_waiting_bytes(int file) {
  std::string bytes;
  char buffer[4096];
  for (size_t size = 1; size > 0 && bytes.size() < most_taken; bytes.append(buffer, size))
    size = read_available(file, buffer, sizeof buffer).value_or(0);
  return bytes;
}

}  // namespace

DebuggerTerminal::DebuggerTerminal(const EventLoop& loop, Fd master, Fd slave)
    : keyboard_(loop, std::move(master)), device_(std::move(slave)) {}

void DebuggerTerminal::type(std::string_view keys) {
  untyped_ += keys;
  const ssize_t size = write(keyboard_.get(), untyped_.data(), untyped_.size());
  untyped_.erase(0, std::max<ssize_t>(size, 0));
  if (!untyped_.empty()) keyboard_.when_writable([this] { type(""); });
}

std::string DebuggerTerminal::take_unread_keys() {
  const Fd reader = open_terminal_slave(keyboard_.get(), O_RDONLY | O_NONBLOCK);
  const termios modes = modes_of(device());
  termios by_key = modes;
  by_key.c_lflag &= ~ICANON;  // or an unfinished line would stay
  tcsetattr(device(), TCSANOW, &by_key);
  const std::string keys = read_waiting_bytes(reader.get());
  tcsetattr(device(), TCSANOW, &modes);
  return keys + std::exchange(untyped_, {});
}

size_t DebuggerTerminal::find_interrupt(std::string_view keys) const {
  const termios modes = modes_of(device());
  const bool has_one = (modes.c_lflag & ISIG) != 0 && modes.c_cc[VINTR] != _POSIX_VDISABLE;
  return has_one ? keys.rfind(static_cast<char>(modes.c_cc[VINTR])) : std::string_view::npos;
}

std::string DebuggerTerminal::take_output() const { return read_waiting_bytes(keyboard_.get()); }

bool DebuggerTerminal::reads_single_keys() const {
  return (modes_of(device()).c_lflag & ICANON) == 0;
}

pid_t DebuggerTerminal::foreground_group() const { return tcgetpgrp(keyboard_.get()); }

}  // namespace xrun
