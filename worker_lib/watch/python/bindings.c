/* What _xrun_watch/log.py calls, so that Python need not know the log's layout. It keeps the GIL
 * during these calls, so they never overlap. */
#include <stdio.h>
#include <string.h>

#include "recorder.h"

static void copy_text(char* field, size_t size, const char* text) {
  memset(field, 0, size);
  memcpy(field, text, strnlen(text, size));
}

EXPORTED size_t xrun_python_call_size(void) { return sizeof(struct WatchCall); }

/* Python keeps the result as bytes, for all calls of the same kind. */
EXPORTED void xrun_python_pack(struct WatchCall* call, const char* operation, int pattern,
                               int64_t count, const char* type, int64_t bytes, int root,
                               const char* reduction, int type_must_agree,
                               int operation_must_agree) {
  *call = (struct WatchCall){.count = count < 0 ? WATCH_UNKNOWN : (uint64_t)count,
                             .bytes = bytes < 0 ? WATCH_UNKNOWN : (uint64_t)bytes,
                             .root = root,
                             .pattern = (uint8_t)pattern,
                             .type_must_agree = type_must_agree,
                             .operation_must_agree = operation_must_agree};
  copy_text(call->operation, sizeof call->operation, operation);
  copy_text(call->type, sizeof call->type, type);
  copy_text(call->reduction, sizeof call->reduction, reduction);
}

static struct WatchCall numbered(const char* packed, uint64_t sequence) {
  struct WatchCall call;
  memcpy(&call, packed, sizeof call);
  call.sequence = sequence;
  return call;
}

EXPORTED void xrun_python_record(struct WatchLog* log, int group, uint64_t sequence,
                                 const char* packed) {
  if (group < 0 || sequence + watch_recent_calls <= log->groups[group].issued) return;
  const struct WatchCall call = numbered(packed, sequence);
  watch_record(&log->groups[group], &call);
}

/* For the last call, if the library turned it down. */
EXPORTED void xrun_python_retract(struct WatchLog* log, int group, uint64_t sequence) {
  if (group < 0) return;
  log->groups[group].issued = sequence - 1;
  watch_publish();
  log->groups[group].recent[sequence % watch_recent_calls].sequence = 0;
}

EXPORTED void xrun_python_free_group(struct WatchLog* log, int group) {
  if (group >= 0) log->groups[group].state = watch_group_free;
}

static void write_wait(struct WatchWait* wait, int group, uint64_t sequence, const char* packed,
                       int state) {
  watch_begin_change(wait);
  wait->group = group;
  wait->call = numbered(packed, sequence);
  wait->source_count = wait->call.pattern == watch_receive && wait->call.root >= 0;
  wait->sources[0] = wait->call.root;
  watch_end_change(wait, state);
}

/* Gives the time. */
EXPORTED int64_t xrun_python_begin_wait(struct WatchLog* log, int group, uint64_t sequence,
                                        const char* packed, int state) {
  write_wait(&log->wait, group, sequence, packed, state);
  const int64_t now = watch_now();
  watch_start_clock(log, now);
  return now;
}

/* A wait that `began` at 0 stays out of the pace. */
EXPORTED void xrun_python_end_wait(struct WatchLog* log, int state, int64_t began) {
  watch_begin_change(&log->wait);
  watch_end_change(&log->wait, state);
  const int64_t now = watch_now();
  watch_stop_clock(log, now);
  if (began != 0) watch_count_wait(&log->pace, began, now, log->wait.call.pattern);
}

EXPORTED void xrun_python_set_pending(struct WatchLog* log, int group, uint64_t sequence,
                                      const char* packed, int state) {
  write_wait(&log->pending, group, sequence, packed, state);
}

EXPORTED void xrun_python_count_wait(struct WatchLog* log, int64_t nanoseconds, int pattern) {
  const int64_t now = watch_now();
  watch_count_wait(&log->pace, now - nanoseconds, now, pattern);
}

EXPORTED void xrun_python_advance_clock(struct WatchLog* log, int64_t nanoseconds) {
  log->wait_clock += wait_clock_span(nanoseconds);
}

EXPORTED void xrun_python_count_message(struct WatchLog* log, int peer, int is_received) {
  if (peer < 0 || (uint32_t)peer >= log->job_size) return;
  struct WatchTraffic* const traffic = &watch_traffic(log)[peer];
  ++*(is_received ? &traffic->received : &traffic->sent);
}

EXPORTED uint32_t xrun_python_descriptions_wanted(struct WatchLog* log) {
  return __atomic_load_n(&log->descriptions_wanted, __ATOMIC_ACQUIRE);
}

EXPORTED void xrun_python_end_sample(struct WatchLog* log, uint32_t descriptions_given) {
  watch_publish();
  log->descriptions_given = descriptions_given;
  ++log->samples;
}

EXPORTED void xrun_python_set_worlds(struct WatchLog* log, uint32_t worlds) {
  log->worlds = worlds;
}

EXPORTED void xrun_python_set_failure(struct WatchLog* log, int failure, const char* exception) {
  snprintf(log->exception, sizeof log->exception, "%s", exception);
  watch_publish();
  log->failure = (uint8_t)failure;
}

EXPORTED void xrun_python_set_note(struct WatchLog* log, const char* note) {
  snprintf(log->note, sizeof log->note, "%s", note);
}

EXPORTED void xrun_python_set_incomplete(struct WatchLog* log) { log->is_incomplete = true; }
