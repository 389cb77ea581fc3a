#pragma once

#include <sys/types.h>

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <mutex>

#include "common/os/fd.hpp"
#include "worker_lib/core/world.hpp"

namespace xrun::worker {

// The rank's end of a CallLog, for all communicators from one xrun_init. Without an agent, or where
// no memfd can be had, it has room for nothing. Any thread may use it.
class CallLogWriter {
 public:
  // Adds a communicator's lines, with its own ranks. False if it cannot just now.
  using Tally = std::function<bool(std::vector<CallLog::Line>&)>;

  explicit CallLogWriter(const World& job);
  CallLogWriter(const CallLogWriter&) = delete;
  CallLogWriter& operator=(const CallLogWriter&) = delete;
  ~CallLogWriter();

  // These two give an index, or CallLog::none if there is no room.
  int open_group(const World& world);
  int begin_wait(CallLog::Wait wait);

  CallLog::Group& group(int index) const { return groups_[index]; }
  uint32_t& latest() const { return log_->latest; }
  uint64_t& calls() const { return log_->calls; }
  uint64_t& wait_clock() const { return log_->wait_clock; }
  void close_group(int index);

  // Called about once a slice by the thread that waits. `is_certain` says that only a call of
  // another rank can end the wait.
  void continue_wait(int index, int peer, bool is_certain);
  // One that has failed stays on record, for the launcher to read.
  void end_wait(int index, bool has_failed);

  // An empty one takes it back.
  void set_tally(const World& world, Tally tally);

 private:
  struct OwnWait {
    pid_t thread = 0;                           // 0 for a free place
    std::atomic<Clock::time_point> certain_at;  // when it was last found to be
  };

  bool open_file();
  // These need the lock.
  void end_standstill();
  void look_for_standstill(Clock::time_point now);
  bool count_messages(std::vector<CallLog::Line>& lines) const;

  const World& job_;
  Fd file_;
  size_t file_bytes_ = 0;
  CallLog* log_ = nullptr;
  std::span<CallLog::Group> groups_;

  std::mutex mutex_;
  std::deque<int> closed_;  // the oldest first
  std::array<OwnWait, std::tuple_size_v<decltype(CallLog::waits)>> waits_;
  std::map<const World*, Tally> tallies_;
  Clock::time_point next_look_;
  std::optional<uint64_t> fingerprint_;  // of the state that has held since `still_since_`
  Clock::time_point still_since_;
  Duration next_alarm_{};  // after that
};

}  // namespace xrun::worker
