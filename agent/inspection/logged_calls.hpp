#pragma once

#include "common/os/fd.hpp"
#include "rendezvous/status/status_messages.hpp"

namespace xrun {

// Those among the process's descriptors, of whatever job.
std::vector<Fd> open_call_logs(pid_t pid);

// A copy of one of libxrun's CallLogs. The process may have written anything there.
class LoggedCalls {
 public:
  // Those of this job among the process's descriptors.
  static std::vector<LoggedCalls> of_process(pid_t pid, const std::string& job_id, int job_size);

  int rank() const { return log_.rank; }
  int generation() const { return log_.generation; }
  // For when another process of the rank could still make calls.
  void doubt_standstill() { is_still_ = false; }

  CallSummary summary() const;
  // Adds the totals, and the call that the rank waits in or else its last. A rank's logs come
  // oldest first.
  void describe(RankStatus& status) const;

 private:
  bool read(int file);
  bool is_rank(int number) const { return number >= 0 && number < job_size_; }
  GroupId id_of(const CallLog::Group& group) const;
  Call call_in(const Signature& signature) const;
  Cohort cohort_of(const CallLog::Group& group) const;
  // Without followers, and the one that holds the program up most surely first.
  std::vector<CallLog::Wait> waits() const;

  int job_size_ = 0;
  CallLog log_;
  std::vector<CallLog::Group> groups_;
  int64_t read_at_ = 0;
  bool is_still_ = false;
};

}  // namespace xrun
