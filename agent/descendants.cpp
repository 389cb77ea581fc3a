#include "agent/descendants.hpp"

#include <dirent.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <climits>
#include <memory>

#include "common/fd.hpp"
#include "common/text.hpp"

namespace xrun {

std::vector<ChildProcess> list_children() {
  // Fields of /proc/PID/stat, counted from the one after the command's name.
  constexpr size_t parent_field = 1;
  constexpr size_t group_field = 2;
  constexpr size_t caught_field = 31;

  std::vector<ChildProcess> children;
  const std::unique_ptr<DIR, int (*)(DIR*)> proc(opendir("/proc"), closedir);
  while (const dirent* entry = proc ? readdir(proc.get()) : nullptr) {
    const std::optional<int> pid = parse_int(entry->d_name, 1, INT_MAX);
    const auto stat = pid ? read_file(fmt::format("/proc/{}/stat", *pid), 4096) : std::nullopt;
    if (!stat) continue;
    const auto fields = split_words(std::string_view(*stat).substr(stat->rfind(')') + 1));
    if (fields.size() <= caught_field || parse_int(fields[parent_field], 0, INT_MAX) != getpid()) {
      continue;
    }
    ChildProcess child{*pid, parse_int(fields[group_field], 0, INT_MAX).value_or(0)};
    const std::string_view caught = fields[caught_field];
    std::from_chars(caught.data(), caught.data() + caught.size(), child.caught_signals);
    child.busy = fields[0] == "R" || fields[0] == "D";
    children.push_back(child);
  }
  return children;
}

std::optional<ino_t> input_pipe_of(pid_t pid) {
  struct stat input {};
  if (stat(fmt::format("/proc/{}/fd/0", pid).c_str(), &input) != 0) return std::nullopt;
  return S_ISFIFO(input.st_mode) ? std::optional(input.st_ino) : std::nullopt;
}

}  // namespace xrun
