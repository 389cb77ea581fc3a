#pragma once

#include <string>

#include "common/os/event_loop.hpp"

namespace xrun {

// The agent's end of a debugger's pty. Its destruction hangs the terminal up.
class DebuggerTerminal {
 public:
  DebuggerTerminal(const EventLoop& loop, Fd master, Fd slave);

  // The debugger's end.
  int device() const { return device_.get(); }

  void type(std::string_view keys);
  std::string take_unread_keys();
  // Where the last key is that would send SIGINT, if the terminal were a controlling one.
  size_t find_interrupt(std::string_view keys) const;

  void when_written_to(Callback callback) { keyboard_.when_readable(std::move(callback)); }
  std::string take_output() const;

  // A line editor has set it up.
  bool reads_single_keys() const;
  pid_t foreground_group() const;

 private:
  WatchedFd keyboard_;
  Fd device_;
  std::string untyped_;
};

}  // namespace xrun
