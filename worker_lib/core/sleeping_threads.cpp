#include "worker_lib/core/sleeping_threads.hpp"

#include <dirent.h>
#include <fmt/core.h>
#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <memory>

#include "common/os/fd.hpp"
#include "common/text/text.hpp"
#include "worker_lib/core/digest.hpp"

namespace xrun::worker {
namespace {

constexpr const char* socket_thread_name = "xrun-sockets";

std::vector<pid_t> list_threads() {
  std::vector<pid_t> threads;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc/self/task"), closedir);
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    if (const auto id = parse_int(entry->d_name, 1, INT32_MAX)) threads.push_back(*id);
  }
  return threads;
}

std::string read_of_thread(pid_t thread, const char* file) {
  return read_file(fmt::format("/proc/self/task/{}/{}", thread, file), 512).value_or("");
}

// The file has the number of the system call that the thread sleeps in, and then its arguments.
bool sleeps_until_woken(pid_t thread, std::span<const pid_t> all) {
  const std::string text = read_of_thread(thread, "syscall");
  const std::vector<std::string_view> words = split_words(text);
  if (words.size() < 5 || parse_int(words[0], 0, INT32_MAX) != SYS_futex) return false;
  const auto argument = [&](size_t place) {
    return std::strtoull(words[place].data(), nullptr, 16);
  };
  const auto flags = static_cast<int>(argument(2));
  const int operation = flags & FUTEX_CMD_MASK;
  if ((operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET) || argument(4) != 0) return false;
  // Another process can wake a futex that is not private, but a join waits on a thread's id.
  return (flags & FUTEX_PRIVATE_FLAG) != 0 ||
         std::ranges::count(all, static_cast<pid_t>(argument(3))) > 0;
}

// PyTorch's store has one too. A thread that waits for it does not sleep on a futex.
bool is_socket_thread(pid_t thread) {
  const std::string name = read_of_thread(thread, "comm");
  return name.starts_with(socket_thread_name) || name.starts_with("pt_tcpstore");
}

std::optional<timespec> cpu_time_of(pid_t thread) {
  // The kernel's name for the clock, as pthread_getcpuclockid makes it.
  const auto clock = static_cast<clockid_t>(~static_cast<unsigned>(thread) << 3 | 6);
  timespec time{};
  return clock_gettime(clock, &time) == 0 ? std::optional(time) : std::nullopt;
}

// Its handler could wake a thread.
bool has_alarm() {
  itimerval timer{};
  return getitimer(ITIMER_REAL, &timer) != 0 || timerisset(&timer.it_value);
}

}  // namespace

pid_t own_thread_id() { return static_cast<pid_t>(syscall(SYS_gettid)); }

void mark_as_socket_thread() { prctl(PR_SET_NAME, socket_thread_name); }

std::optional<uint64_t> fingerprint_of_sleepers(std::span<const pid_t> exempt) {
  const std::vector<pid_t> threads = list_threads();
  if (std::ranges::count(threads, own_thread_id()) == 0 || has_alarm()) return std::nullopt;
  Digest digest;
  for (const pid_t thread : threads) {
    if (std::ranges::count(exempt, thread) > 0 || is_socket_thread(thread)) continue;
    if (!sleeps_until_woken(thread, threads)) return std::nullopt;
    const std::optional<timespec> time = cpu_time_of(thread);
    if (!time) return std::nullopt;
    digest.add(thread).add(time->tv_sec).add(time->tv_nsec);
  }
  return digest.value();
}

}  // namespace xrun::worker
