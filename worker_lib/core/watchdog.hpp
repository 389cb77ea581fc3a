// How a rank waits for another, and what ends the wait.
#pragma once

#include <poll.h>

#include <functional>

#include "rendezvous/client/deadline.hpp"
#include "worker_lib/core/call.hpp"
#include "worker_lib/core/call_journal.hpp"

namespace xrun::worker {

// Found by this rank, and not yet reported.
struct Fault : Aborted {
  Fault(AbortCause cause, int blamed, const std::string& reason, Cause origin = Cause::other)
      : Aborted(cause, reason, origin), culprit(blamed) {}
  int culprit;
};

// The slow part of one wait: it looks for an abort, warns, and gives up.
class StallDetector {
 public:
  static constexpr Duration slice = 20ms;

  struct Limit {
    Duration give_up_after;  // 0: never
    Duration warn_after;
    const char* flag;
    AbortCause cause = AbortCause::deadline;

    static Limit none() { return {0s, 24h * 365, ""}; }
    static Limit for_init(const World& world);
    static Limit for_calls(const World& world, Duration stall_timeout);
  };

  struct Awaited {
    int culprit;
    std::string what;      // "rank 2 on node2"
    std::string activity;  // "call 7, barrier"
    Cause origin = Cause::other;
  };

  // Called about once a slice. Throws if the job is aborted or the limit has passed.
  void check(const World& world, const Limit& limit, const std::function<Awaited()>& awaited);
  bool is_running() const { return deadline_.has_value(); }

 private:
  std::optional<Deadline> deadline_;  // from the first check, so a short wait reads no clock
};

Fault left_while_awaited(const World& world, int peer, const Signature& call);

class Watchdog {
 public:
  Watchdog(const World& world, Duration stall_timeout);

  // Until the first call, waits belong to xrun_init.
  void begin(const Signature& call) {
    call_ = call;
    journal_.enter(call);
  }
  const Signature& call() const { return call_; }

  void compare(const Signature& theirs, int peer) const {
    if (theirs != call_) [[unlikely]]
      report_mismatch(theirs, peer);
  }
  [[noreturn]] void report_departure(int peer) const;

 private:
  friend class Wait;
  [[noreturn]] void report_mismatch(const Signature& theirs, int peer) const;

  const World& world_;
  Duration stall_timeout_;
  bool cores_to_spare_;
  Signature call_;
  CallJournal journal_;
};

// One wait for one peer. It spins if there are cores to spare, then yields, then sleeps in slices.
class Wait {
 public:
  static constexpr Duration slice = StallDetector::slice;

  // `spins` is how many tries are worth making before the first yield.
  Wait(const Watchdog& watchdog, int spins)
      : watchdog_(watchdog), spins_left_(watchdog.cores_to_spare_ ? spins : 0) {}
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  // A wait that has failed stays on record, for the launcher to read.
  ~Wait() {
    if (detector_.is_running() && std::uncaught_exceptions() == 0)
      watchdog_.journal_.await(CallLog::nobody);
  }

  // Lets a moment pass. False once the caller should sleep instead.
  bool pause() {
    if (spins_left_ == 0) return yield();
    --spins_left_;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
    return true;
  }

  // Called after each sleep. Throws if the job is aborted or the deadline has passed.
  void check(int peer);
  // Sleeps until a descriptor is ready, which gives true, or for a slice, and then checks.
  bool sleep_on(std::span<pollfd> descriptors, int peer);

 private:
  bool yield();

  const Watchdog& watchdog_;
  int spins_left_;
  int yields_ = 0;
  Clock::time_point first_yield_{};
  StallDetector detector_;
};

}  // namespace xrun::worker
