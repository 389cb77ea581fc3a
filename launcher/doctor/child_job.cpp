#include "launcher/doctor/child_job.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/text/text.hpp"
#include "launcher/job/job.hpp"

namespace xrun::doctor {
namespace {

constexpr size_t most_messages = 20;

[[noreturn]] void become_launcher(const Options& options, const Environment& environment,
                                  int doctor) {
  const auto send = [doctor](const Diagnostic& message) {
    std::string bytes;
    append_frame(encode(Notice{.text = message.text, .cause = message.cause}), bytes);
    write_all(doctor, bytes);
  };
  try {
    Plan plan = make_plan(options, environment);
    plan.launch.streams.are_one = false;  // words on stderr must not get into a finding's line
    Job job(options, plan, environment);
    job.divert_messages(send);
    _exit(job.run());
  } catch (const std::exception& error) {
    send(diagnostic_of(error));
    _exit(status_of(error));
  }
}

std::string as_one_line(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  return harmless(trim(text), "\t");
}

}  // namespace

ChildJob::ChildJob(const Options& options, const Environment& environment, OnFinding on_finding,
                   std::list<ChildJob>& others)
    : on_finding_(std::move(on_finding)) {
  auto [ours, theirs] = make_socket_pair();
  Pipe output = make_pipe();
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) fail_with_errno("cannot start a process");
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent) _exit(exit_status::own_failure);
    dup2(theirs.get(), STDIN_FILENO);
    dup2(output.write_end.get(), STDOUT_FILENO);
    dup2(output.write_end.get(), STDERR_FILENO);
    ours.reset();
    output = {};
    others.clear();
    become_launcher(options, environment, theirs.get());
  }
  socket_ = std::move(ours);
  output_ = std::move(output.read_end);
  set_nonblocking(socket_.get());
  set_nonblocking(output_.get());
}

void ChildJob::watch(std::vector<pollfd>& watched) const {
  if (ended()) return;
  watched.push_back({output_.get(), POLLIN, 0});
  if (socket_) watched.push_back({socket_.get(), POLLIN, 0});
}

void ChildJob::advance() {
  if (ended()) return;
  read_output();
  read_messages();
  if (ended()) return;
  flush();
  if (Clock::now() < deadline_) return;
  if (std::exchange(overdue_, true)) {
    kill(pid_, SIGKILL);
    return output_.reset();
  }
  kill(pid_, SIGTERM);
  allow(10s);
}

void ChildJob::send(const std::string& text) {
  unsent_ += text;
  flush();
}

void ChildJob::end_input() {
  if (socket_) shutdown(socket_.get(), SHUT_WR);
}

JobOutcome ChildJob::outcome() const {
  if (overdue_) return {true, {"the examination did not end in time"}};
  JobOutcome outcome{status_ != 0, messages_};
  if (!outcome.failed) return outcome;
  const ProcessEnd end = ProcessEnd::from_wait_status(status_);
  const int status = end.shell_status();
  // What a rank printed is the reason, when xrun knows only how it ended.
  const bool needs_reason =
      messages_.empty() || std::ranges::count(messages_, Cause::rank_ended, &Diagnostic::cause) > 0;
  const bool rank_has_spoken = needs_reason && !rank_error_.text.empty();
  if (rank_has_spoken) outcome.messages.push_back(rank_error_);
  if (outcome.messages.empty()) outcome.messages.emplace_back("xrun " + end.describe());
  // An xrun-examine of another build refuses its arguments, and the loader gives 127.
  if ((rank_has_spoken && status == exit_status::bad_input) ||
      (needs_reason && status == exit_status::not_found))
    outcome.messages.back().cause = Cause::wrong_program;
  if (outcome.cause() == Cause::other) outcome.messages.back().cause = rank_error_.cause;
  return outcome;
}

void ChildJob::flush() {
  if (unsent_.empty() || !socket_) return;
  const ssize_t sent = write(socket_.get(), unsent_.data(), unsent_.size());
  if (sent > 0) unsent_.erase(0, sent);
}

void ChildJob::read_output() {
  char buffer[16384];
  const std::optional<size_t> size = read_available(output_.get(), buffer, sizeof buffer);
  unread_.append(buffer, size.value_or(0));
  for (size_t end = 0; (end = unread_.find('\n')) != std::string::npos;) {
    take_line(std::string_view(unread_).substr(0, end));
    unread_.erase(0, end + 1);
  }
  if (unread_.size() > sizeof buffer) unread_.clear();  // no line of ours is that long
  if (size != 0) return;
  output_.reset();
  TEMP_FAILURE_RETRY(waitpid(pid_, &status_, 0));
}

void ChildJob::take_line(std::string_view line) {
  std::optional<FindingLine> found = from_line(line);
  if (!found) {
    if (rank_error_.text.empty()) rank_error_.text = trim(line);
  } else if (const auto* error = std::get_if<RankError>(&found->finding)) {
    if (rank_error_.cause == Cause::other) rank_error_.cause = error->cause;
  } else {
    on_finding_(std::move(*found));
  }
}

void ChildJob::read_messages() {
  char buffer[4096];
  while (socket_) {
    const std::optional<size_t> size = read_available(socket_.get(), buffer, sizeof buffer);
    if (!size) break;
    if (size == 0) socket_.reset();
    frames_.feed({buffer, *size});
  }
  while (const std::optional<Frame> frame = frames_.next()) {
    const auto notice = decode<Notice>(*frame);
    if (notice.cause != Cause::still_waiting && messages_.size() < most_messages) {
      messages_.emplace_back(as_one_line(notice.text), notice.cause);
    }
  }
}

}  // namespace xrun::doctor
