// An ordinary job in a child process, whose ranks print findings.
#pragma once

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <list>

#include "common/error.hpp"
#include "launcher/doctor/examination.hpp"
#include "launcher/job/job.hpp"

namespace xrun::doctor {

class ChildJob {
 public:
  using OnFinding = std::function<void(FindingLine)>;

  // `others` are closed in the child, which would otherwise keep their input open.
  ChildJob(const Options& options, const Environment& environment, OnFinding on_finding,
           std::list<ChildJob>& others);

  bool ended() const { return !output_; }
  Clock::duration age() const { return Clock::now() - born_; }
  pollfd watch() const { return {output_.get(), static_cast<short>(POLLIN), 0}; }

  void send(const std::string& text);
  void end_input() { input_.reset(); }

  // Unless it has ended by then, or been given more time, the job is ended and counts as failed.
  void allow(Duration time) { deadline_ = Clock::now() + time; }
  void allow_any_time() { deadline_ = Clock::time_point::max(); }

  void advance(bool readable);

  JobOutcome outcome() const;

 private:
  [[noreturn]] static void become_launcher(const Options& options, const Environment& environment);

  void flush();

  void read();

  void take(std::string_view line);

  OnFinding on_finding_;
  pid_t pid_ = 0;
  Fd input_;
  Fd output_;
  std::string unsent_;
  std::string unread_;
  Clock::time_point born_ = Clock::now();
  Clock::time_point deadline_ = Clock::time_point::max();
  bool overdue_ = false;
  int status_ = 0;
  std::vector<std::string> messages_;
  std::string first_other_line_;
};

}  // namespace xrun::doctor
