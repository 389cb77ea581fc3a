#include "agent/inspection/python_stacks.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "agent/process/descendants.hpp"
#include "common/os/fd.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// Answered between two bytecodes, and so never by a thread that stays in C.
constexpr int signal_at_safe_point = SIGURG;
// Answered at once by faulthandler, which can crash a thread that is running bytecode.
constexpr int signal_at_once = 60;
constexpr int most_reads = 20;
constexpr Duration time_between_reads = 20ms;

// ProcessFacts knows only the first 31 signals. One that is not caught would kill the process.
bool catches(pid_t pid, int signal) {
  constexpr std::string_view name = "\nSigCgt:";
  const std::string status = read_file(fmt::format("/proc/{}/status", pid), 1 << 20).value_or("");
  const size_t found = status.find(name);
  return found != std::string::npos &&
         (std::strtoull(&status[found + name.size()], nullptr, 16) >> (signal - 1) & 1) != 0;
}

// The mark that _xrun_stacks.py puts on its file.
bool is_sticky(const std::string& path) {
  struct stat file {};
  return stat(path.c_str(), &file) == 0 && (file.st_mode & S_ISVTX) != 0;
}

std::string answer_to(int signal, pid_t pid, const Fd& file) {
  lseek(file.get(), 0, SEEK_END);
  if (!catches(pid, signal) || syscall(SYS_tgkill, pid, pid, signal) != 0) return "";
  std::string dump;
  for (int look = 0; look < most_reads; ++look) {
    std::this_thread::sleep_for(time_between_reads);
    char more[1 << 15];
    const size_t size = read_available(file.get(), more, sizeof more).value_or(0);
    if (size == 0 && dump.ends_with('\n')) break;
    dump.append(more, size);
  }
  return dump;
}

}  // namespace

std::vector<std::string> ask_python_for_stack(pid_t pid) {
  std::vector<std::string> paths = open_files_named(pid, "/dev/shm/#");
  std::erase_if(paths, [](const std::string& path) { return !is_sticky(path); });
  const std::optional<ProcessFacts> process = facts_of_process(pid);
  if (paths.empty() || !process || (process->state != 'R' && process->state != 'S')) return {};
  const Fd file(open(paths.front().c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return {};
  std::string dump = process->state == 'R' ? answer_to(signal_at_safe_point, pid, file) : "";
  if (dump.empty()) dump = answer_to(signal_at_once, pid, file);
  return read_python_frames(dump);
}

std::vector<std::string> read_python_frames(std::string_view dump) {
  constexpr std::string_view before_file = "  File \"";
  constexpr std::string_view before_line = "\", line ";
  constexpr std::string_view before_name = " in ";
  constexpr std::string_view installed = "-packages/";
  std::vector<std::string> frames;
  for (const std::string_view text : split(dump, '\n')) {
    if (!text.starts_with(' ') && !frames.empty()) break;
    const size_t line = text.rfind(before_line);
    const size_t name = text.find(before_name, line);
    if (!text.starts_with(before_file) || name == std::string_view::npos) continue;
    std::string_view file = text.substr(0, line).substr(before_file.size());
    if (file.find("/xrun/preload/python/") != std::string_view::npos) continue;
    if (const size_t package = file.rfind(installed); package != std::string_view::npos)
      file.remove_prefix(package + installed.size());
    frames.push_back(fmt::format("{} ({}:{})", text.substr(name + before_name.size()), file,
                                 text.substr(0, name).substr(line + before_line.size())));
  }
  return frames;
}

}  // namespace xrun
