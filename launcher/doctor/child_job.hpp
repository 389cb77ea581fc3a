// An ordinary job in a child process. Its ranks print findings on a pipe. A socket is its stdin,
// and brings xrun's own messages back as Notice frames.
#pragma once

#include <poll.h>

#include <functional>
#include <list>

#include "common/os/fd.hpp"
#include "launcher/doctor/examination.hpp"
#include "launcher/plan/options.hpp"
#include "rendezvous/protocol/frame.hpp"

namespace xrun::doctor {

class ChildJob {
 public:
  using OnFinding = std::function<void(FindingLine)>;

  // `others` are closed in the child, which would otherwise keep their descriptors open.
  ChildJob(const Options& options, const Environment& environment, OnFinding on_finding,
           std::list<ChildJob>& others);

  bool ended() const { return !output_; }
  Clock::duration age() const { return Clock::now() - started_; }
  // Adds what to poll before the next advance().
  void watch(std::vector<pollfd>& watched) const;
  void advance();

  void send(const std::string& text);
  void end_input();

  // Unless it has ended by then, or been given more time, the job is ended and counts as failed.
  void allow(Duration time) { deadline_ = Clock::now() + time; }
  void allow_any_time() { deadline_ = Clock::time_point::max(); }

  JobOutcome outcome() const;

 private:
  void flush();
  void read_output();
  void take_line(std::string_view line);
  void read_messages();

  OnFinding on_finding_;
  pid_t pid_ = 0;
  Fd socket_;
  Fd output_;
  std::string unsent_;
  std::string unread_;
  FrameDecoder frames_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point deadline_ = Clock::time_point::max();
  bool overdue_ = false;
  int status_ = 0;
  std::vector<Diagnostic> messages_;
  Diagnostic rank_error_;  // the first line that is no finding, and the first RankError's cause
};

}  // namespace xrun::doctor
