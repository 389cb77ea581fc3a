#pragma once

#include <optional>

#include "common/os/fd.hpp"
#include "common/os/window_size.hpp"

namespace xrun {

// Whether it is a terminal, and TERM does not call it dumb.
bool can_draw_on(int fd);

// 24 by 80 for a terminal that has no size.
WindowSize window_of(int terminal);
void set_window(int terminal, WindowSize window);

// Whether it is our controlling terminal, and another process group has it.
bool is_in_background_of(int terminal);

// Two names of one terminal count too.
bool are_one_file(int first, int second);

// On failure these are empty, and errno says why. `flags` are those of open().
Fd open_terminal_master();
Fd open_terminal_slave(int master, int flags);

// A pseudo-terminal that works as a pipe does: bytes arrive unchanged, and its write end cannot be
// read. On failure errno says why.
std::optional<Pipe> make_output_terminal(WindowSize window);

}  // namespace xrun
