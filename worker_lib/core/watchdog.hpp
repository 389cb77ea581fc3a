// What ends a rank's wait for another: an abort, a mismatch, a departure or a deadline.
#pragma once

#include <functional>

#include "rendezvous/client/deadline.hpp"
#include "worker_lib/core/call.hpp"
#include "worker_lib/core/call_journal.hpp"

namespace xrun::worker {

// Found by this rank, and not yet reported.
struct Fault : Aborted {
  Fault(AbortCause cause, int blamed, const std::string& reason, Cause origin = Cause::other)
      : Aborted(cause, reason, origin), culprit(blamed) {}
  // Says on which communicator it was found.
  Fault in(const World& world) && {
    group = world.id;
    return std::move(*this);
  }

  int culprit;  // a rank of the job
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

    // A program that sets itself a short deadline may count on it. A long one is a last resort.
    bool is_part_of_a_plan() const {
      return cause == AbortCause::own_deadline && give_up_after > 0s && give_up_after < 1min;
    }

    static Limit none() { return {0s, 24h * 365, ""}; }
    static Limit for_init(const World& world);
    static Limit for_calls(const World& world, Duration stall_timeout);
  };

  struct Awaited {
    int culprit;           // a rank of the world that is checked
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

// For one thread's call. Peers are ranks of `world`.
class Watchdog {
 public:
  Watchdog(const World& world, Duration stall_timeout, const CallJournal& journal);

  const World& world() const { return world_; }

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
  [[noreturn]] void report_other_count(int sender, size_t sent, size_t expected) const;
  [[noreturn]] void report_departure(int peer) const;

 private:
  friend class Wait;
  [[noreturn]] void report_mismatch(const Signature& theirs, int peer) const;

  const World& world_;
  Duration stall_timeout_;
  bool cores_to_spare_;
  Signature call_;
  const CallJournal& journal_;
};

}  // namespace xrun::worker
