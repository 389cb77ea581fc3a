#include "common/os/process.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "common/error.hpp"
#include "common/os/fd.hpp"
#include "common/os/resource_limits.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

bool is_file(const std::string& path) {
  struct stat info {};
  return stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode);
}

std::string inside(const std::string& directory, const std::string& path) {
  return directory.empty() || path.starts_with('/') ? path : directory + "/" + path;
}

std::vector<std::string> search_path(const std::string& name, const Environment& environment) {
  const std::string path = lookup(environment, "PATH").value_or("/usr/local/bin:/usr/bin:/bin");
  std::vector<std::string> candidates;
  for (const std::string_view entry : split(path, ':')) {
    candidates.push_back(fmt::format("{}/{}", entry.empty() ? "." : entry, name));
  }
  return candidates;
}

// As in a shell, a file that is not executable is chosen only when there is no other.
std::string find_program(const ProcessSpec& spec) {
  const std::string& name = spec.argv.front();
  if (name.find('/') != std::string::npos) return name;
  std::vector<std::string> candidates = search_path(name, spec.environment);
  candidates.push_back("./" + name);
  std::string fallback;
  for (const std::string& candidate : candidates) {
    const std::string path = inside(spec.directory, candidate);
    if (!is_file(path)) continue;
    if (access(path.c_str(), X_OK) == 0) return candidate;
    if (fallback.empty()) fallback = candidate;
  }
  if (!fallback.empty()) return fallback;
  throw Error(exit_status::not_found,
              fmt::format("cannot run {}: not found in PATH{}", quote(name),
                          spec.directory.empty() ? "" : " or in " + spec.directory),
              Cause::cannot_run);
}

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// The pointers lead into `block`.
std::vector<char*> pack_variables(const Environment& environment, std::string& block) {
  size_t bytes = 0;
  for (const auto& [name, value] : environment) bytes += name.size() + value.size() + 2;
  block.assign(bytes, '\0');
  std::vector<char*> pointers;
  pointers.reserve(environment.size() + 1);
  char* next = block.data();
  for (const auto& [name, value] : environment) {
    pointers.push_back(next);
    next += name.copy(next, name.size());
    *next++ = '=';
    next += value.copy(next, value.size()) + 1;
  }
  pointers.push_back(nullptr);
  return pointers;
}

enum class Step { none, directory, cpus, exec };

// Everything the child needs, prepared first because it shares our memory until it execs.
struct Birth {
  const ProcessSpec& spec;
  const char* path;
  char** argv;
  char** envp;
  const std::vector<cpu_set_t>& cpu_mask;
  pid_t parent = getpid();
  Step failed_step = Step::none;
  int error = 0;
};

// Only system calls are allowed here.
[[noreturn]] void become_child(Birth& birth) {
  const ProcessSpec& spec = birth.spec;
  const auto give_up = [&](Step step) {
    birth.error = errno;
    birth.failed_step = step;
    _exit(exit_status::not_found);
  };
  struct sigaction by_default {};
  for (int signal = 1; signal < NSIG; ++signal) {
    if (spec.signals_to_reset && sigismember(&*spec.signals_to_reset, signal) != 1) continue;
    sigaction(signal, &by_default, nullptr);
  }
  if (spec.new_session) {
    setsid();
  } else {
    setpgid(0, 0);
  }
  if (spec.parent_death_signal != 0) {
    prctl(PR_SET_PDEATHSIG, spec.parent_death_signal);
    if (getppid() != birth.parent) _exit(exit_status::own_failure);
  }
  if (spec.traceable) prctl(PR_SET_PTRACER, birth.parent);
  dup2(spec.input, STDIN_FILENO);
  dup2(spec.output, STDOUT_FILENO);
  dup2(spec.errors, STDERR_FILENO);
#ifdef SYS_close_range
  syscall(SYS_close_range, 3U, ~0U, 0U);  // older kernels are left with close-on-exec
#endif
  apply_limits_for_children();
  if (!spec.directory.empty() && chdir(spec.directory.c_str()) != 0) give_up(Step::directory);
  const size_t mask_bytes = birth.cpu_mask.size() * sizeof(cpu_set_t);
  if (mask_bytes > 0 && sched_setaffinity(0, mask_bytes, birth.cpu_mask.data()) != 0) {
    give_up(Step::cpus);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execve(birth.path, birth.argv, birth.envp);
  give_up(Step::exec);
  __builtin_unreachable();
}

// posix_spawn cannot set a parent-death signal or CPUs, and fork would copy our page tables.
[[gnu::noinline]] pid_t give_birth(Birth& birth) {
  const pid_t pid = vfork();
  if (pid == 0) become_child(birth);
  // The compiler cannot see that the child wrote to it.
  asm volatile("" : : "r"(&birth) : "memory");
  return pid;
}

std::vector<cpu_set_t> make_cpu_mask(const std::vector<int>& cpus) {
  if (cpus.empty()) return {};
  std::vector<cpu_set_t> mask(*std::max_element(cpus.begin(), cpus.end()) / CPU_SETSIZE + 1);
  for (const int cpu : cpus) CPU_SET_S(cpu, mask.size() * sizeof(cpu_set_t), mask.data());
  return mask;
}

std::string first_line_of(const std::string& path) {
  char head[256];
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const std::string_view text(head, read_available(file.get(), head, sizeof head).value_or(0));
  return std::string(text.substr(0, text.find('\n')));
}

[[noreturn]] void explain_exec_failure(const std::string& name, const std::string& path, int code) {
  std::string cause = errno_text(code);
  if (code == ENOENT && is_file(path)) {
    const std::string line = first_line_of(path);
    cause = line.starts_with("#!") ? "its interpreter is missing: " + quote(line)
                                   : "its dynamic loader is missing";
    if (line.ends_with('\r')) cause += " (the file has Windows line ends)";
  }
  throw Error(code == ENOENT ? exit_status::not_found : exit_status::cannot_execute,
              fmt::format("cannot run {}: {}", quote(name), cause), Cause::cannot_run);
}

[[noreturn]] void explain_directory_failure(const std::string& directory, int code) {
  throw Error(
      exit_status::bad_input,
      fmt::format("cannot enter the working directory {}: {}", quote(directory), errno_text(code)),
      Cause::no_directory);
}

}  // namespace

pid_t spawn(const ProcessSpec& spec) {
  // Checked first, or a missing directory would pass for a missing program.
  if (!spec.directory.empty() && access((spec.directory + "/.").c_str(), X_OK) != 0) {
    explain_directory_failure(spec.directory, errno);
  }
  const std::string program = find_program(spec);
  std::vector<std::string> arguments = spec.argv;
  std::string variables;
  std::vector<char*> argv = c_strings(arguments);
  std::vector<char*> envp = pack_variables(spec.environment, variables);
  const std::vector<cpu_set_t> cpu_mask = make_cpu_mask(spec.cpus);

  Birth birth{spec, program.c_str(), argv.data(), envp.data(), cpu_mask};
  const AllSignalsBlocked until_child_has_reset_them;
  const pid_t pid = give_birth(birth);
  if (pid < 0) fail_to_start("process", errno);
  if (birth.failed_step == Step::none) return pid;

  waitpid(pid, nullptr, 0);
  if (birth.failed_step == Step::directory) explain_directory_failure(spec.directory, birth.error);
  if (birth.failed_step == Step::cpus) {
    fail("cannot bind to CPUs {}: {}", fold_numbers(spec.cpus), errno_text(birth.error));
  }
  const std::string path = inside(spec.directory, program);
  if (birth.error == ENOEXEC && first_line_of(path).find('\0') == std::string::npos) {
    ProcessSpec script = spec;  // has no #! line; a shell would run it itself
    script.argv.front() = program;
    script.argv.insert(script.argv.begin(), "/bin/sh");
    return spawn(script);
  }
  explain_exec_failure(spec.argv.front(), path, birth.error);
}

std::optional<std::string> find_in_path(const std::string& name, const Environment& environment) {
  for (std::string& candidate : search_path(name, environment)) {
    if (is_file(candidate) && access(candidate.c_str(), X_OK) == 0) return std::move(candidate);
  }
  return std::nullopt;
}

ProcessEnd ProcessEnd::from_wait_status(int status) {
  if (WIFSIGNALED(status)) return {.signal = WTERMSIG(status)};
  return {.code = WEXITSTATUS(status)};
}

int ProcessEnd::shell_status() const {
  return signal != 0 ? exit_status::signal_base + signal : code;
}

std::string ProcessEnd::describe() const {
  if (signal != 0) return "was killed by " + signal_name(signal);
  return fmt::format("exited with status {}", code);
}

std::string signal_name(int signal) {
  // sigabbrev_np is missing from the C libraries of older clusters.
  constexpr std::pair<int, const char*> names[] = {
      {SIGHUP, "HUP"},   {SIGINT, "INT"},   {SIGQUIT, "QUIT"}, {SIGILL, "ILL"},   {SIGTRAP, "TRAP"},
      {SIGABRT, "ABRT"}, {SIGBUS, "BUS"},   {SIGFPE, "FPE"},   {SIGKILL, "KILL"}, {SIGUSR1, "USR1"},
      {SIGSEGV, "SEGV"}, {SIGUSR2, "USR2"}, {SIGPIPE, "PIPE"}, {SIGALRM, "ALRM"}, {SIGTERM, "TERM"},
      {SIGXCPU, "XCPU"}, {SIGXFSZ, "XFSZ"}, {SIGSYS, "SYS"}};
  for (const auto& [number, name] : names) {
    if (number == signal) return fmt::format("SIG{}", name);
  }
  return fmt::format("signal {}", signal);
}

bool is_ignored(int signal) {
  struct sigaction current {};
  return sigaction(signal, nullptr, &current) == 0 && current.sa_handler == SIG_IGN;
}

sigset_t altered_signals() {
  sigset_t altered;
  sigemptyset(&altered);
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction current {};
    if (sigaction(signal, nullptr, &current) == 0 && current.sa_handler != SIG_DFL) {
      sigaddset(&altered, signal);
    }
  }
  return altered;
}

AllSignalsBlocked::AllSignalsBlocked() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous_);
}

AllSignalsBlocked::~AllSignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

}  // namespace xrun
