#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace xrun {

struct ChildProcess {
  pid_t pid = 0;
  pid_t group = 0;
  uint64_t caught_signals = 0;
  bool busy = false;  // running, or waiting for a disk

  bool catches(int signal) const { return signal > 0 && (caught_signals >> (signal - 1) & 1) != 0; }
};

// This process's children, with the orphans that it has adopted. Their pids cannot be reused
// until it reaps them.
std::vector<ChildProcess> list_children();

// The inode of the pipe that is its stdin, if that is one.
std::optional<ino_t> input_pipe_of(pid_t pid);

}  // namespace xrun
