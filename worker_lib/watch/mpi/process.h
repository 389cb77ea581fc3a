/* What the MPI source knows about this process. */
#pragma once

#include <sched.h>

#include "functions.h"
#include "recorder.h"

enum Phase {
  phase_off,
  phase_starting, /* MPI_Init may still be running */
  phase_watching,
};

struct Process {
  enum Phase phase;
  bool is_threaded; /* MPI_THREAD_MULTIPLE */
  struct WatchLog* log;
  struct LoadedObject library;
  struct LoadedObject ours;
  bool are_tables_locked; /* those of communicators and requests; never during an MPI call */
};
extern struct Process process;

/* In phase_starting: moves on if MPI has started. Tells whether calls are watched now. */
bool begin_watching(void);
bool is_main_thread(void);

/* A mutex would take twice as long. */
static inline void lock_tables(void) {
  if (!process.is_threaded) return;
  while (__atomic_test_and_set(&process.are_tables_locked, __ATOMIC_ACQUIRE)) sched_yield();
}

static inline void unlock_tables(void) {
  if (process.is_threaded) __atomic_clear(&process.are_tables_locked, __ATOMIC_RELEASE);
}

static inline void count_sent(int peer) {
  uint32_t* const sent = &watch_traffic(process.log)[peer].sent;
  if (process.is_threaded) {
    __atomic_fetch_add(sent, 1, __ATOMIC_RELAXED);
  } else {
    ++*sent;
  }
}

/* Racing threads may lose a count, which is safe, and their waits prove nothing anyway. */
static inline void count_received(int peer) {
  uint32_t* const received = &watch_traffic(process.log)[peer].received;
  __atomic_store_n(received, __atomic_load_n(received, __ATOMIC_RELAXED) + 1, __ATOMIC_RELAXED);
}
