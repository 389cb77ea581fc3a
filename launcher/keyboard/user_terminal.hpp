#pragma once

#include <termios.h>

#include <set>

#include "launcher/io/console.hpp"

namespace xrun {

// The terminal on xrun's stdin, as debuggers use it.
class UserTerminal {
 public:
  explicit UserTerminal(Console& console) : console_(console) {}

  // Every key then comes at once and without an echo, Ctrl-C too. Ctrl-Z and Ctrl-\ work as before.
  void pass_keys();
  void restore_modes();
  bool passes_keys() const { return modes_before_.has_value(); }

  // Keeps all other output back, or lets it through.
  void reserve(bool reserves);
  void show(std::string bytes, Callback on_written);
  // Writes a message, and then the debugger's unfinished line again. That needs can_redraw().
  void show_above_prompt(const std::string& message);
  bool can_redraw() const;
  // Undoes what a debugger has left on the screen, as one that is killed does.
  void clean_up();

 private:
  void write(
      std::string bytes, Callback on_written = [] {});

  Console& console_;
  std::optional<termios> modes_before_;
  bool is_reserved_ = false;
  std::string open_line_;
  std::set<std::string_view> undoings_;
};

}  // namespace xrun
