/* Writes a WatchLog. The inline functions are on the path of every MPI call; Python reaches
 * them through python/bindings.c. Only one thread at a time may write a wait, a group or the list
 * of groups. */
#pragma once

#include <time.h>

#include "rendezvous/protocol/wait_clock.h"
#include "rendezvous/protocol/watch_log.h"

#define EXPORTED __attribute__((visibility("default")))

/* Null if this process is no rank of a job of several, or if its agent cannot be reached. In a
 * forked child the log turns into private memory that nobody reads. */
EXPORTED struct WatchLog* xrun_watch_open(const char* library, const char* note);

/* Gives the group's index, or -1 and an incomplete log if there are too many. */
EXPORTED int xrun_watch_open_group(struct WatchLog* log, uint64_t id, uint32_t world, uint32_t size,
                                   const char* name);
EXPORTED void xrun_watch_close_group(struct WatchLog* log, int group);

/* Orders the stores before and after it, as the agent sees them. */
static inline void watch_publish(void) { __atomic_thread_fence(__ATOMIC_RELEASE); }

/* The coarse clock is several times as quick, and its errors cancel out over many waits. */
static inline int64_t watch_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline struct WatchTraffic* watch_traffic(struct WatchLog* log) {
  return (struct WatchTraffic*)(log + 1);
}

/* Notes a collective, or describes one again. */
static inline void watch_record(struct WatchGroup* group, const struct WatchCall* call) {
  const uint64_t sequence = call->sequence;
  struct WatchCall* const entry = &group->recent[sequence % watch_recent_calls];
  entry->sequence = 0;
  watch_publish();
  __builtin_memcpy(&entry->count, &call->count, sizeof *call - sizeof call->sequence);
  watch_publish();
  entry->sequence = sequence;
  watch_publish();
  if (sequence > group->issued) group->issued = sequence;
}

/* A change to a wait goes between these two. */
static inline void watch_begin_change(struct WatchWait* wait) {
  ++wait->serial;
  watch_publish();
}

static inline void watch_end_change(struct WatchWait* wait, enum WatchWaitState state) {
  wait->state = (uint8_t)state;
  watch_publish();
  ++wait->serial;
}

static inline void watch_start_clock(struct WatchLog* log, int64_t now) {
  if (log->wait.call.pattern != watch_join) log->wait_clock += wait_clock_mark(now);
}

static inline void watch_stop_clock(struct WatchLog* log, int64_t now) {
  if (wait_clock_waits(log->wait_clock) > 0) log->wait_clock -= wait_clock_mark(now);
}

static inline void watch_count_wait(struct WatchPace* pace, int64_t began, int64_t ended,
                                    enum WatchPattern pattern) {
  pace->last_wait_ended = ended;
  /* The first collective shows only who was the last to start. */
  if (pace->first_wait_ended == 0) {
    pace->first_wait_ended = ended;
    return;
  }
  const int64_t time = ended - began;
  if (time == 0) return;
  pace->waited += time;
  if (pattern != watch_all) return;
  pace->waited_for_all += time;
  pace->squares += (double)time * (double)time;
}
