#include "scheduler_adapters/start/spawned_agent_process.hpp"

#include <sys/socket.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>

#include "common/error.hpp"
#include "common/os/process.hpp"

namespace xrun {

std::vector<std::string> ignoring_user_signals(std::vector<std::string> argv) {
  argv.insert(argv.begin(), {"/bin/sh", "-c", R"(trap '' USR1 USR2; exec "$@")", "sh"});
  return argv;
}

SpawnedAgentProcess::SpawnedAgentProcess(const EventLoop& loop, StartCommand command,
                                         const std::string& ticket, OnEnd on_end,
                                         OnEnd on_agent_failure)
    : command_(std::move(command)),
      on_end_(std::move(on_end)),
      on_agent_failure_(std::move(on_agent_failure)),
      child_(loop),
      deferred_(loop) {
  try {
    start(loop, ticket);
  } catch (const Error& error) {
    could_not_run_ = error.cause() == Cause::cannot_run;
    deferred_.start(0ms, [report = on_end_, how = std::string(error.what())] { report(how); });
  }
}

void SpawnedAgentProcess::start(const EventLoop& loop, const std::string& ticket) {
  auto [ours, theirs] = make_socket_pair();
  if (const int error = write_all(ours.get(), ticket)) fail("{}", errno_text(error));
  Pipe errors = make_pipe();
  Pipe output = command_.keeps_output ? make_pipe() : Pipe{.write_end = open_dev_null()};
  const pid_t pid = spawn({.argv = command_.argv,
                           .environment = std::move(command_.environment),
                           .input = theirs.get(),
                           .output = output.write_end.get(),
                           .errors = errors.write_end.get(),
                           .new_session = true,
                           .parent_death_signal = command_.dies_with_launcher ? SIGKILL : 0});
  child_.await(pid, [this](int wait_status) { take_end(wait_status); });
  input_ = std::move(ours);
  output_ = std::move(output.read_end);
  errors_.emplace(loop, std::move(errors.read_end));
  watch_errors();
}

Cause SpawnedAgentProcess::cause() const {
  if (could_not_run_ || exit_code_ == exit_status::not_found) return Cause::cannot_run;
  return stderr_.cause(command_.cause_in);
}

void SpawnedAgentProcess::cancel() {
  input_.reset();
  if (child_.pid() > 0 && command_.cancel_signal != 0) kill(-child_.pid(), command_.cancel_signal);
}

void SpawnedAgentProcess::abandon() {
  const bool may_kill = command_.cancel_signal != 0 || command_.killed_as_last_resort;
  if (child_.pid() > 0 && may_kill) kill(-child_.pid(), SIGKILL);
}

// A socket that is closed with unread bytes resets its peer.
bool SpawnedAgentProcess::exited_without_ticket(int code) const {
  char byte = 0;
  return exit_code_ == code && recv(input_.get(), &byte, 1, MSG_DONTWAIT) < 0 &&
         errno == ECONNRESET;
}

// True while the stream is open.
bool SpawnedAgentProcess::read_errors() {
  char buffer[65536];
  const std::optional<size_t> size = read_available(errors_->get(), buffer, sizeof buffer);
  if (size) stderr_.append({buffer, *size});
  if (size && command_.on_errors) command_.on_errors({buffer, *size});
  return size != 0;
}

void SpawnedAgentProcess::watch_errors() {
  errors_->when_readable([this] {
    if (read_errors()) watch_errors();
    if (on_agent_failure_ && !deferred_.pending() && command_.reports_failure(last_words())) {
      // The agent's own words may come just after the report of its end.
      deferred_.start(200ms, [this] { on_agent_failure_(command_.name + " reported a failure"); });
    }
  });
}

void SpawnedAgentProcess::take_end(int wait_status) {
  read_errors();
  // The end of stderr is not awaited: an ssh control master may hold it for hours.
  errors_.reset();
  deferred_.cancel();
  if (WIFEXITED(wait_status)) exit_code_ = WEXITSTATUS(wait_status);
  const OnEnd on_end = std::move(on_end_);
  on_end(command_.name + " " + ProcessEnd::from_wait_status(wait_status).describe());
}

}  // namespace xrun
