#include "agent/process/descendants.hpp"

#include <dirent.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <filesystem>
#include <memory>

#include "common/os/fd.hpp"
#include "common/text/text.hpp"

namespace xrun {

std::vector<pid_t> list_process_ids() {
  std::vector<pid_t> pids;
  const std::unique_ptr<DIR, int (*)(DIR*)> proc(opendir("/proc"), closedir);
  while (const dirent* entry = proc ? readdir(proc.get()) : nullptr) {
    if (const std::optional<int> pid = parse_int(entry->d_name, 1, INT_MAX)) pids.push_back(*pid);
  }
  return pids;
}

std::optional<ProcessFacts> facts_of_process(pid_t pid) {
  // Fields of /proc/PID/stat, counted from the one after the command's name.
  enum Field {
    state = 0,
    parent = 1,
    group = 2,
    user_time = 11,
    system_time = 12,
    started = 19,
    resident_pages = 21,
    caught = 31
  };
  static const long ticks_a_second = sysconf(_SC_CLK_TCK);

  const std::optional<std::string> stat = read_file(fmt::format("/proc/{}/stat", pid), 4096);
  if (!stat) return std::nullopt;
  const size_t name_begins = stat->find('(') + 1;
  const size_t name_ends = stat->rfind(')');
  const auto fields = split_words(std::string_view(*stat).substr(name_ends + 1));
  if (fields.size() <= caught) return std::nullopt;
  const auto number = [&](Field field) {
    uint64_t value = 0;
    std::from_chars(fields[field].data(), fields[field].data() + fields[field].size(), value);
    return value;
  };
  return ProcessFacts{
      .pid = pid,
      .parent = static_cast<pid_t>(number(parent)),
      .group = static_cast<pid_t>(number(group)),
      .command = stat->substr(name_begins, name_ends - name_begins),
      .state = fields[state].front(),
      .cpu_time = Duration((number(user_time) + number(system_time)) * 1000 / ticks_a_second),
      .resident_bytes = static_cast<int64_t>(number(resident_pages)) * getpagesize(),
      .started = number(started),
      .caught_signals = number(caught)};
}

std::vector<ProcessFacts> list_processes() {
  std::vector<ProcessFacts> processes;
  for (const pid_t pid : list_process_ids()) {
    if (auto process = facts_of_process(pid)) processes.push_back(std::move(*process));
  }
  std::stable_sort(processes.begin(), processes.end(),
                   [](const auto& a, const auto& b) { return a.started < b.started; });
  return processes;
}

std::vector<ProcessFacts> list_children() {
  std::vector<ProcessFacts> children;
  for (const pid_t pid : list_process_ids()) {
    // Far quicker than reading the facts of every process.
    siginfo_t ignored{};
    if (waitid(P_PID, pid, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0) continue;
    if (auto child = facts_of_process(pid)) children.push_back(std::move(*child));
  }
  return children;
}

int64_t private_bytes_of(pid_t pid) {
  const std::string totals =
      read_file(fmt::format("/proc/{}/smaps_rollup", pid), 65536).value_or("");
  int64_t kibibytes = 0;
  for (const std::string_view line : split(totals, '\n')) {
    const std::vector<std::string_view> words = split_words(line);
    if (words.size() > 1 && (words[0] == "Private_Clean:" || words[0] == "Private_Dirty:"))
      kibibytes += parse_int(words[1], 0, INT_MAX).value_or(0);
  }
  return kibibytes << 10;
}

std::string executable_name_of(pid_t pid) {
  std::error_code ignored;
  return std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), ignored).filename();
}

std::vector<std::string> open_files_named(pid_t pid, std::string_view prefix) {
  std::vector<std::string> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(fmt::format("/proc/{}/fd", pid), error), end;
       !error && entry != end; entry.increment(error)) {
    std::error_code ignored;
    if (std::filesystem::read_symlink(*entry, ignored).native().starts_with(prefix))
      paths.push_back(entry->path());
  }
  return paths;
}

std::optional<ino_t> input_pipe_of(pid_t pid) {
  struct stat input {};
  if (stat(fmt::format("/proc/{}/fd/0", pid).c_str(), &input) != 0) return std::nullopt;
  return S_ISFIFO(input.st_mode) ? std::optional(input.st_ino) : std::nullopt;
}

}  // namespace xrun
