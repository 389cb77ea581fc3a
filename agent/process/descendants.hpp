#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "common/text/duration.hpp"

namespace xrun {

struct ProcessFacts {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t group = 0;
  std::string command;
  char state = '?';
  Duration cpu_time{};
  int64_t resident_bytes = 0;
  uint64_t started = 0;  // in ticks since boot
  uint64_t caught_signals = 0;

  // Running, or waiting for a disk.
  bool is_busy() const { return state == 'R' || state == 'D'; }
  bool catches(int signal) const { return signal > 0 && (caught_signals >> (signal - 1) & 1) != 0; }
};

std::vector<pid_t> list_process_ids();

std::optional<ProcessFacts> facts_of_process(pid_t pid);

// All that can be seen, oldest first.
std::vector<ProcessFacts> list_processes();

// This process's children, with the orphans that it has adopted. Their pids cannot be reused
// until it reaps them.
std::vector<ProcessFacts> list_children();

// While there is one, some of those children may be the agent's own tools, such as gdb.
class ToolsAtWork {
 public:
  ToolsAtWork() { ++count_; }
  ToolsAtWork(const ToolsAtWork&) = delete;
  ToolsAtWork& operator=(const ToolsAtWork&) = delete;
  ~ToolsAtWork() { --count_; }

  static bool any() { return count_ > 0; }

 private:
  static inline std::atomic<int> count_ = 0;
};

// The resident memory that it shares with no other process. The kernel walks all of its pages.
int64_t private_bytes_of(pid_t pid);

// The file name of its program, or nothing if that cannot be seen.
std::string executable_name_of(pid_t pid);

// Its descriptors, as paths in /proc, whose files' names begin so.
std::vector<std::string> open_files_named(pid_t pid, std::string_view prefix);

// The inode of the pipe that is its stdin, if that is one.
std::optional<ino_t> input_pipe_of(pid_t pid);

}  // namespace xrun
