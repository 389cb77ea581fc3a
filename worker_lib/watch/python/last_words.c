/* Gloo aborts the process when a peer's message is too long. If the call came from C++, only the
 * sampling thread can describe it, so the abort waits a moment for that. */
#include <signal.h>
#include <unistd.h>

#include "recorder.h"

enum { most_pauses = 100, pause_nanoseconds = 5 * 1000 * 1000 };

static struct WatchLog* sampled_log;
static pid_t sampled_process;

static void wait_for_sampler(int number) {
  struct WatchLog* const log = __atomic_load_n(&sampled_log, __ATOMIC_ACQUIRE);
  if (log != NULL && getpid() == sampled_process) {
    const uint32_t wanted = __atomic_add_fetch(&log->descriptions_wanted, 1, __ATOMIC_RELEASE);
    for (int i = 0; i < most_pauses; ++i) {
      const uint32_t given = __atomic_load_n(&log->descriptions_given, __ATOMIC_ACQUIRE);
      if ((int32_t)(given - wanted) >= 0) break;
      nanosleep(&(struct timespec){.tv_nsec = pause_nanoseconds}, NULL);
    }
  }
  signal(number, SIG_DFL);
  raise(number);
}

/* For as long as the sampler runs. */
EXPORTED void xrun_python_delay_abort(struct WatchLog* log, int is_delayed) {
  sampled_process = getpid();
  __atomic_store_n(&sampled_log, is_delayed ? log : NULL, __ATOMIC_RELEASE);
  struct sigaction present;
  if (sigaction(SIGABRT, NULL, &present) != 0) return;
  if (present.sa_handler != (is_delayed ? SIG_DFL : wait_for_sampler)) return;
  const struct sigaction wanted = {.sa_handler = is_delayed ? wait_for_sampler : SIG_DFL};
  sigaction(SIGABRT, &wanted, NULL);
}
