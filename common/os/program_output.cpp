#include "common/os/program_output.hpp"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/error.hpp"
#include "common/os/fd.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr size_t most_captured_bytes = 256 << 20;

// False if there was nothing. At the pipe's end, it is no longer polled.
bool read_more(pollfd& pipe, std::string& text) {
  if (pipe.revents == 0) return false;
  char buffer[16384];
  const size_t size = read_available(pipe.fd, buffer, sizeof buffer).value_or(0);
  if (size == 0) pipe.fd = -1;
  text.append(buffer, size);
  return size > 0;
}

bool keep_end(std::string& text, size_t bytes) {
  if (text.size() <= bytes) return false;
  text.erase(0, text.size() - bytes / 2);
  return true;
}

// It is left unreaped, so that its group's id stays its own.
bool program_has_ended(pid_t pid) {
  siginfo_t info{};
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

ProgramOutcome capture(std::vector<std::string> argv, Environment environment, Duration limit) {
  try {
    return run_program({.argv = std::move(argv), .environment = std::move(environment)},
                       {limit, most_captured_bytes});
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

void ProgramOutcome::throw_if_failed(std::string_view name) const {
  if (end && end->shell_status() == 0) return;
  std::string_view words = trim(trim(errors).empty() ? output : errors);
  words.remove_prefix(words.rfind('\n') + 1);
  fail("{} {}{}", name,
       end ? end->describe()
           : fmt::format("did not end in {} (--start-timeout)", format_duration(limits.time)),
       words.empty() ? "" : ": " + quote(words));
}

ProgramOutcome run_program(ProcessSpec spec, ProgramLimits limits,
                           const std::function<void(pid_t)>& on_started) {
  Pipe output = make_pipe();
  Pipe errors = make_pipe();
  const Fd null = open_dev_null();
  spec.input = null.get();
  spec.output = output.write_end.get();
  spec.errors = errors.write_end.get();
  spec.new_session = true;
  spec.parent_death_signal = SIGKILL;
  const pid_t pid = spawn(spec);
  if (on_started) on_started(pid);
  output.write_end.reset();
  errors.write_end.reset();

  ProgramOutcome outcome{limits};
  pollfd pipes[] = {{output.read_end.get(), POLLIN, 0}, {errors.read_end.get(), POLLIN, 0}};
  const auto deadline = limits.time > 0s ? Clock::now() + limits.time : Clock::time_point::max();
  bool has_ended = false;
  // What it has left in the background may hold the pipes open, so their end is not awaited.
  for (bool has_read = true; (has_read || !has_ended) && Clock::now() < deadline;) {
    has_ended = program_has_ended(pid);
    if (has_ended) kill(-pid, SIGKILL);
    poll(pipes, std::size(pipes), has_ended ? 0 : pipes[0].fd < 0 && pipes[1].fd < 0 ? 1 : 50);
    has_read = read_more(pipes[0], outcome.output);
    if (read_more(pipes[1], outcome.errors)) has_read = true;
    if (keep_end(outcome.output, limits.bytes)) outcome.output_is_cut = true;
    keep_end(outcome.errors, limits.bytes);
  }
  if (!has_ended) kill(-pid, SIGKILL);
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && has_ended)
    outcome.end = ProcessEnd::from_wait_status(status);
  return outcome;
}

std::optional<std::string> capture_output(std::vector<std::string> argv, Environment environment,
                                          Duration limit) {
  ProgramOutcome outcome = capture(std::move(argv), std::move(environment), limit);
  if (!outcome.end || outcome.end->shell_status() != 0) return std::nullopt;
  return std::move(outcome.output);
}

std::string output_until_end(std::vector<std::string> argv, Environment environment,
                             Duration limit) {
  return capture(std::move(argv), std::move(environment), limit).output;
}

}  // namespace xrun
