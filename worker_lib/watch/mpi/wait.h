/* Shows a blocking call in the log for as long as it lasts. */
#pragma once

#include <string.h>

#include "process.h"

/* The call's name, and nothing that could be compared. */
static inline void describe_plainly(const struct MpiCall* call, struct WatchCall* record) {
  *record =
      (struct WatchCall){.count = WATCH_UNKNOWN, .bytes = WATCH_UNKNOWN, .root = watch_nobody};
  memcpy(record->operation, call->function->operation, sizeof record->operation);
}

static inline bool shows_wait(const struct MpiCall* call) {
  return !has_trait(call, never_blocks) && !call->is_mpis_own &&
         (!process.is_threaded || is_main_thread());
}

/* Makes the real call. */
static inline int wait_in(const struct MpiCall* call, int group, const struct WatchCall* record,
                          const int32_t* sources, int source_count) {
  if (!shows_wait(call)) return call_real(call);
  struct WatchWait* const wait = &process.log->wait;
  watch_begin_change(wait);
  wait->group = group;
  wait->call = *record;
  wait->source_count = (uint8_t)source_count;
  for (int i = 0; i < source_count; ++i) wait->sources[i] = sources[i];
  watch_end_change(wait, process.is_threaded ? watch_unsure : watch_blocked);

  const int64_t began = watch_now();
  watch_start_clock(process.log, began);
  const int result = call_real(call);
  const int64_t ended = watch_now();
  watch_stop_clock(process.log, ended);
  watch_count_wait(&process.log->pace, began, ended, record->pattern);

  watch_begin_change(wait);
  watch_end_change(wait, result == 0 ? watch_not_waiting : watch_failed);
  return result;
}
