#include "agent/process/guardian.hpp"

#include <glob.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "agent/process/descendants.hpp"
#include "agent/process/pmix_process.hpp"
#include "common/error.hpp"
#include "common/os/fd.hpp"

namespace xrun {
namespace {

// Without "xrun", so that killing by that name spares it.
constexpr const char* guardian_name = "rank-guardian";
constexpr Duration sweep_interval = 10ms;
constexpr int most_sweeps = 500;  // a process stuck in a driver outlives SIGKILL
constexpr Duration lease_tick = 250ms;

using Pattern = std::array<char, 120>;

// In memory that both share.
struct Shared {
  std::array<Pattern, 32> patterns;  // of leftovers
  size_t overwritten;
  std::atomic<int64_t> lease_ticks;  // 0: there is no lease
};

Shared* shared = nullptr;
pid_t guardian = 0;

Pattern* find_pattern(std::string_view text) {
  const auto found = std::ranges::find_if(shared->patterns,
                                          [&](const Pattern& each) { return each.data() == text; });
  return found == shared->patterns.end() ? nullptr : &*found;
}

void take_name(char* program) {
  prctl(PR_SET_NAME, guardian_name);
  const size_t room = std::strlen(program);
  std::memset(program, 0, room);
  std::string_view(guardian_name).copy(program, room);
}

void pass_on(int signal, pid_t agent) {
  if (signal == SIGUSR1 || signal == SIGUSR2) kill(agent, as_passed_on(signal));
  for (const int plain : {SIGINT, SIGTERM, SIGHUP, SIGTSTP, SIGCONT}) {
    if (signal == plain) kill(agent, signal);
  }
}

ProcessEnd await_end(pid_t agent) {
  sigset_t all;
  sigfillset(&all);
  const Fd signals(signalfd(-1, &all, 0));
  pollfd events[] = {{signals.get(), POLLIN, 0}, {STDERR_FILENO, 0, 0}};
  int status = 0;
  while (waitpid(agent, &status, signals ? WNOHANG : 0) != agent) {
    // The lease is counted in ticks, so it does not run out while both are suspended.
    const int ready =
        poll(events, std::size(events), shared->lease_ticks > 0 ? lease_tick.count() : -1);
    if (ready == 0 && --shared->lease_ticks == 0) kill(agent, SIGKILL);
    if (ready <= 0) continue;
    if (events[1].revents != 0) {
      events[1].fd = -1;
      kill(agent, SIGCONT);  // if it is stopped, nobody is left to wake it
    }
    signalfd_siginfo got{};
    if (events[0].revents != 0 && read(signals.get(), &got, sizeof got) > 0) {
      pass_on(static_cast<int>(got.ssi_signo), agent);
    }
  }
  return ProcessEnd::from_wait_status(status);
}

// Each death hands us the next layer of orphans.
void kill_orphans() {
  for (int sweep = 0; sweep < most_sweeps; ++sweep) {
    pid_t reaped = 0;
    while ((reaped = waitpid(-1, nullptr, WNOHANG)) > 0) {
    }
    if (reaped < 0) return;
    for (const ProcessFacts& child : list_children()) {
      kill(child.pid, is_pmix_server(child.pid) ? SIGCONT : SIGKILL);
    }
    poll(nullptr, 0, sweep_interval.count());
  }
}

void remove_leftovers() {
  for (const auto& pattern : shared->patterns) {
    glob_t found{};
    if (pattern[0] == 0 || glob(pattern.data(), GLOB_NOSORT, nullptr, &found) != 0) continue;
    for (size_t i = 0; i < found.gl_pathc; ++i) unlink(found.gl_pathv[i]);
    globfree(&found);
  }
}

// It always exits, because SGE ends the whole job when a task dies of a signal.
[[noreturn]] void guard(pid_t agent) {
  close(STDIN_FILENO);  // it may be the agent's link, which must close with the agent
  const ProcessEnd end = await_end(agent);
  kill_orphans();
  if (end.shell_status() != 0) remove_leftovers();
  if (end.signal == 0) _exit(end.code);
  write_all(STDERR_FILENO, "xrun-agent " + end.describe() + "\n");
  _exit(exit_status::own_failure);
}

}  // namespace

void fork_agent_under_guardian(char* program) {
  void* memory =
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail_with_errno("cannot map memory");
  shared = new (memory) Shared{};
  guardian = getpid();
  signal(SIGCHLD, SIG_DFL);  // if it were ignored, children could not be awaited
  prctl(PR_SET_CHILD_SUBREAPER, 1);

  const AllSignalsBlocked for_good_in_guardian;
  const pid_t agent = fork();
  if (agent < 0) fail_to_start("process", errno);
  if (agent > 0) {
    take_name(program);
    guard(agent);
  }
  setpgid(0, 0);  // so that no signal to a group kills both
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGCONT);
}

bool guardian_has_died() { return getppid() != guardian; }

void renew_lease(Duration lease) {
  if (shared->lease_ticks.exchange(lease / lease_tick) == 0) kill(guardian, SIGURG);  // wakes it
}

void remove_if_agent_is_killed(const std::string& pattern) {
  if (shared == nullptr || pattern.size() >= shared->patterns[0].size()) return;
  if (find_pattern(pattern) != nullptr) return;
  Pattern* const empty = find_pattern("");
  Pattern& slot =
      empty != nullptr ? *empty : shared->patterns[shared->overwritten++ % shared->patterns.size()];
  // The first byte comes last, so that a kill leaves no half of a pattern.
  slot.fill(0);
  pattern.copy(&slot[1], slot.size() - 1, 1);
  std::atomic_signal_fence(std::memory_order_release);
  slot[0] = pattern[0];
}

void note_removal(const std::string& pattern) {
  if (shared == nullptr) return;
  if (Pattern* const slot = find_pattern(pattern)) slot->front() = 0;
}

bool starter_has_gone() {
  pollfd errors{STDERR_FILENO, 0, 0};
  return poll(&errors, 1, 0) > 0;
}

}  // namespace xrun
