#pragma once

#include <exception>

#include "worker_lib/core/call_log_writer.hpp"

namespace xrun::worker {

// One communicator's part of the CallLog. Ranks that it is given are the communicator's.
class CallJournal {
 public:
  // What they are given must outlive it. Nobody reads the first.
  explicit CallJournal(const World& world) : world_(world) {}
  CallJournal(CallLogWriter& writer, const World& world);
  CallJournal(const CallJournal&) = delete;
  CallJournal& operator=(const CallJournal&) = delete;
  ~CallJournal();

  // Collectives are entered by one thread at a time, and messages by any.
  void enter(const Signature& call) const {
    count_call();
    if (is_message(call.kind)) return enter_message(call);
    Signature& entry = group_->recent[call.sequence % CallLog::recent_calls];
    entry = call;
    if (names_a_rank(call.kind)) entry.root = world_.job_rank(call.root);
    make_latest(2 * index_);
  }

  // See CallLogWriter.
  void set_tally(CallLogWriter::Tally tally) const {
    if (writer_ != nullptr) writer_->set_tally(world_, std::move(tally));
  }

 private:
  friend class JournaledWait;

  void enter_message(const Signature& call) const;
  // Two threads may lose a count, which is cheaper than a locked addition.
  void count_call() const {
    const std::atomic_ref calls(*calls_);
    calls.store(calls.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
  void make_latest(uint32_t place) const {
    const std::atomic_ref latest(*latest_);
    if (latest.load(std::memory_order_relaxed) != place)
      latest.store(place, std::memory_order_relaxed);
  }

  CallLogWriter* writer_ = nullptr;
  const World& world_;
  int index_ = CallLog::none;
  // These stand in where the log has no room.
  CallLog::Group unread_group_;
  uint32_t unread_latest_ = 0;
  uint64_t unread_calls_ = 0;
  CallLog::Group* group_ = &unread_group_;
  uint32_t* latest_ = &unread_latest_;
  uint64_t* calls_ = &unread_calls_;
};

// Shows one thread's wait in the log, from the first time that it is noted. Until then it is free.
class JournaledWait {
 public:
  explicit JournaledWait(const CallJournal& journal) : journal_(journal) {}
  JournaledWait(const JournaledWait&) = delete;
  JournaledWait& operator=(const JournaledWait&) = delete;
  ~JournaledWait() {
    end();
    if (is_timed_) stop_clock();
  }

  // The time from `now` on counts as the rank's waiting. Only the first call matters.
  void start_clock(const Signature& call, Clock::time_point now);

  // One of these two is called about once a slice. See CallLogWriter for `is_certain`.
  void note(const Signature& call, int peer, bool is_certain);
  // The thread waits for the communicator's queue.
  void note_following();

  void end() {
    if (index_ == CallLog::none) [[likely]]
      return;
    journal_.writer_->end_wait(std::exchange(index_, CallLog::none),
                               std::uncaught_exceptions() > exceptions_before_);
  }

 private:
  void note(CallLog::Wait wait, bool is_certain);
  void stop_clock() const;

  const CallJournal& journal_;
  bool is_timed_ = false;
  int index_ = CallLog::none;
  int exceptions_before_ = 0;  // the program may make a call from a destructor
};

}  // namespace xrun::worker
