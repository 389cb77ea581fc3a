/* What the MPI source knows about this process. */
#pragma once

#include <pthread.h>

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
  pthread_mutex_t tables; /* of communicators and requests; never held during an MPI call */
};
extern struct Process process;

/* In phase_starting: moves on if MPI has started. Tells whether calls are watched now. */
bool begin_watching(void);
bool is_main_thread(void);

static inline void lock_tables(void) {
  if (process.is_threaded) pthread_mutex_lock(&process.tables);
}

static inline void unlock_tables(void) {
  if (process.is_threaded) pthread_mutex_unlock(&process.tables);
}

static inline void count_message(uint32_t* counter) {
  if (process.is_threaded) {
    __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
  } else {
    ++*counter;
  }
}
