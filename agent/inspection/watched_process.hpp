#pragma once

#include <memory>

#include "common/os/fd.hpp"
#include "rendezvous/status/status_messages.hpp"

namespace xrun {

// The agent's end of a WatchLog. The process may write anything there, at any moment.
class WatchedProcess {
 public:
  static constexpr Duration tick_length = 250ms;

  // Null unless the file holds a log for a job of this size.
  static std::unique_ptr<WatchedProcess> open(const Fd& file, pid_t pid, int job_size);
  WatchedProcess(WatchLog* mapped, pid_t pid, int job_size);
  WatchedProcess(const WatchedProcess&) = delete;
  WatchedProcess& operator=(const WatchedProcess&) = delete;
  ~WatchedProcess();

  // Waits age by ticks, so that they do not while the job is suspended. True if the process has
  // just left, or if a wait has reached a wait_age or one of the `limits`.
  bool tick(std::initializer_list<Duration> limits);
  void check_for_end();
  // While a rank is in a debugger, waits do not age. The pace is then measured afresh.
  void pause(bool pauses);

  // Asks the process to describe its last calls, where it has only counted them.
  void ask_for_descriptions();
  bool owes_descriptions() const;

  CallSummary summary() const;
  // Adds the totals, the phase and the last call. `own` is its summary.
  void describe(const CallSummary& own, RankStatus& status) const;
  // Nothing until it has been making calls for a few seconds.
  std::optional<Pace::Rank> pace() const;

  int rank() const { return rank_; }
  pid_t pid() const { return pid_; }
  const std::string& library() const { return library_; }
  // What it says is watched, or why not. Nothing if that is as it was.
  std::optional<std::string> take_new_note();
  bool is_stopped_by_tracer() const { return state_ == 't'; }
  bool is_gone() const { return is_gone_; }
  bool has_groups() const { return log_->groups_used > 0; }
  // The rank's programs number their worlds on from each other's.
  int next_world() const { return first_world_ + static_cast<int>(log_->worlds); }
  // The rank has gone on to another program.
  void supersede() { is_superseded_ = true; }
  void set_first_world(int world) { first_world_ = world; }

 private:
  struct Age {
    uint64_t serial = 0;
    Duration time{};
  };

  bool is_stopped() const { return state_ == 'T' || state_ == 't'; }
  std::optional<Wait> current_wait() const;
  std::optional<Wait> read_wait(const WatchWait& shared, const Age& age) const;
  std::vector<Cohort> read_groups() const;
  std::optional<Traffic> read_traffic() const;
  uint64_t count_calls() const;
  GroupId id_of(const WatchGroup& group) const;
  Call call_in(const WatchCall& record) const;

  WatchLog* log_;
  pid_t pid_;
  int job_size_;
  int rank_;
  std::string library_;
  std::string note_;
  int first_world_ = 0;
  Age wait_;
  Age pending_;
  uint64_t samples_ = 0;
  Duration unsampled_{};
  Duration quiet_{};
  Clock::time_point seen_at_ = Clock::now();  // alive, for the last time
  bool is_gone_ = false;
  bool is_superseded_ = false;
  char state_ = '?';
  bool is_paused_ = false;
  WatchPace pace_before_{};  // what is left out of it
  bool pace_lacks_start_ = false;
  bool was_seen_to_leave_ = false;
};

}  // namespace xrun
