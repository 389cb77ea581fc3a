#include "common/os/resource_limits.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <new>
#include <optional>

#include "common/error.hpp"
#include "common/os/fd.hpp"

namespace xrun {
namespace {

constexpr rlim_t least_stack = 256 << 10;
constexpr rlim_t ample_stack = 2 << 20;
constexpr rlim_t least_open_files = 16;  // enough to get as far as counting what a job needs
constexpr rlim_t linuxs_default_stack = 8 << 20;
constexpr rlim_t linuxs_default_open_files = 1024;

// Where they differ from this process's own.
std::array<std::optional<rlimit>, RLIM_NLIMITS> limits_for_children;

rlimit own_limit(int resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit;
}

rlimit limit_for_children(int resource) {
  return limits_for_children.at(resource).value_or(own_limit(resource));
}

rlim_t raise_own_limit(int resource, rlim_t wanted) {
  const rlimit limit = own_limit(resource);
  const rlimit raised{std::min(wanted, limit.rlim_max), limit.rlim_max};
  if (limit.rlim_cur >= raised.rlim_cur || setrlimit(resource, &raised) != 0) return limit.rlim_cur;
  if (!limits_for_children[resource]) limits_for_children[resource] = limit;
  return raised.rlim_cur;
}

// Once a process has threads, each doubling of the table stalls it for several milliseconds.
void grow_descriptor_table(rlim_t limit) {
  constexpr rlim_t room = 1024;
  const Fd highest(
      fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, static_cast<int>(std::min(room, limit)) - 1));
}

// Otherwise each thread would reserve the whole of `ulimit -s`, however large or small.
void fix_threads_stack_size() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, ample_stack);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

// Compute nodes are often set up with higher limits than a login node, so only one that the user
// seems to have lowered takes those away.
bool is_users_choice(int resource, const rlimit& limit) {
  switch (resource) {
    case RLIMIT_STACK: return limit.rlim_cur != linuxs_default_stack;
    case RLIMIT_NOFILE: return limit.rlim_cur != linuxs_default_open_files;
    case RLIMIT_NPROC: return false;  // distributions set a soft one
    case RLIMIT_CORE:
    case RLIMIT_FSIZE: return true;
    default: return limit.rlim_cur < limit.rlim_max;
  }
}

std::string in_kibibytes(rlim_t bytes) {
  return bytes == RLIM_INFINITY ? "unlimited" : fmt::format("{} KiB", bytes >> 10);
}

}  // namespace

void guard_against_low_limits(const char* program) {
  static const char* speaker;
  speaker = program;
  std::set_new_handler([] {
    write_all(STDERR_FILENO, speaker);
    write_all(STDERR_FILENO, ": out of memory (see ulimit -v and -d)\n");
    _exit(exit_status::own_failure);
  });
  fix_threads_stack_size();
  if (const rlim_t stack = raise_own_limit(RLIMIT_STACK, ample_stack); stack < least_stack) {
    fail("{} of stack are needed, but the hard limit (ulimit -Hs) is {}", in_kibibytes(least_stack),
         in_kibibytes(stack));
  }
  if (const rlim_t files = raise_own_limit(RLIMIT_NOFILE, least_open_files);
      files < least_open_files) {
    fail("the hard limit on open files (ulimit -Hn) is only {}", files);
  }
}

size_t raise_open_file_limit() {
  grow_descriptor_table(own_limit(RLIMIT_NOFILE).rlim_cur);
  return raise_own_limit(RLIMIT_NOFILE, RLIM_INFINITY);
}

std::vector<SoftLimit> soft_limits_to_forward() {
  std::vector<SoftLimit> limits;
  for (const int resource : {RLIMIT_STACK, RLIMIT_NOFILE, RLIMIT_CORE, RLIMIT_FSIZE, RLIMIT_CPU,
                             RLIMIT_DATA, RLIMIT_AS, RLIMIT_NPROC, RLIMIT_MEMLOCK}) {
    const rlimit limit = limit_for_children(resource);
    limits.push_back({resource, limit.rlim_cur, is_users_choice(resource, limit)});
  }
  return limits;
}

std::string adopt_soft_limits(const std::vector<SoftLimit>& limits) {
  std::string remark;
  for (const auto& [resource, value, may_lower] : limits) {
    const auto [soft, hard] = limit_for_children(resource);
    if (value < soft && !may_lower) continue;
    limits_for_children[resource] = {std::min<rlim_t>(value, hard), hard};
    if (resource != RLIMIT_STACK || value <= hard) continue;
    remark = fmt::format("ranks get {} of stack, the hard limit there, and not your {} (ulimit -s)",
                         in_kibibytes(hard), in_kibibytes(value));
  }
  return remark;
}

void apply_limits_for_children() {
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    if (const auto& limit = limits_for_children[resource]) setrlimit(resource, &*limit);
  }
}

}  // namespace xrun
