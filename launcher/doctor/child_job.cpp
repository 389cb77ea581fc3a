#include "launcher/doctor/child_job.hpp"

#include "common/text/text.hpp"

namespace xrun::doctor {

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
    become_launcher(options, environment);
  }
  input_ = std::move(ours);
  output_ = std::move(output.read_end);
  set_nonblocking(input_.get());
}

void ChildJob::send(const std::string& text) {
  unsent_ += text;
  flush();
}

void ChildJob::advance(bool readable) {
  if (readable) read();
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

JobOutcome ChildJob::outcome() const {
  if (overdue_) return {true, {"the examination did not end in time"}};
  if (status_ == 0) return {false, messages_};
  std::vector<std::string> all = messages_;
  // What a rank printed is the reason, when xrun knows only how it ended.
  if (!first_other_line_.empty() && join(all, "").find(" after this error") == std::string::npos)
    all.push_back(first_other_line_);
  if (all.empty()) all.push_back("xrun " + ProcessEnd::from_wait_status(status_).describe());
  return {true, all};
}

void ChildJob::become_launcher(const Options& options, const Environment& environment) {
  try {
    const Plan plan = make_plan(options, environment);
    Job job(options, plan, environment);
    _exit(job.run());
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, fmt::format("xrun: {}\n", error.what()));
    _exit(status_of(error));
  }
}

void ChildJob::flush() {
  if (unsent_.empty() || !input_) return;
  const ssize_t sent = write(input_.get(), unsent_.data(), unsent_.size());
  if (sent > 0) unsent_.erase(0, sent);
}

void ChildJob::read() {
  char buffer[16384];
  const std::optional<size_t> size = read_available(output_.get(), buffer, sizeof buffer);
  unread_.append(buffer, size.value_or(0));
  for (size_t end = 0; (end = unread_.find('\n')) != std::string::npos;) {
    take(std::string_view(unread_).substr(0, end));
    unread_.erase(0, end + 1);
  }
  if (unread_.size() > sizeof buffer) unread_.clear();  // no line of ours is that long
  if (size != 0) return;
  output_.reset();
  TEMP_FAILURE_RETRY(waitpid(pid_, &status_, 0));
}

void ChildJob::take(std::string_view line) {
  constexpr std::string_view own = "xrun: ";
  constexpr size_t most_messages = 20;
  if (std::optional<FindingLine> finding = from_line(line)) {
    on_finding_(std::move(*finding));
  } else if (!line.starts_with(own)) {
    if (first_other_line_.empty()) first_other_line_ = trim(line);
  } else if (!line.starts_with("xrun: still ") && messages_.size() < most_messages) {
    messages_.emplace_back(trim(line.substr(own.size())));
  }
}

}  // namespace xrun::doctor
