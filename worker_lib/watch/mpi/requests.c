/* To forget a request is always safe: the wait says less, and `received` stays too low. */
#include "requests.h"

#include <stdlib.h>

#include "calls.h"
#include "wait.h"

enum { set_bits = 10, ways = 4, most_handles_on_stack = 128 };

struct Request {
  uint64_t serial;
  Handle comm;
  uint64_t comm_id;
  int group;
  bool status_has_source;
  struct WatchCall record;
};

/* A cache with four places for each hash value. */
static Handle request_handles[ways << set_bits];
static struct Request requests[ways << set_bits];
static uint64_t last_serial;
static bool has_any_source;

/* The index of the place that holds `wanted` among those for the handle, or -1. */
static int find_place(Handle handle, Handle wanted) {
  const int first = ways * (int)hash_handle(handle, set_bits);
  for (int place = first; place < first + ways; ++place) {
    if (request_handles[place] == wanted) return place;
  }
  return -1;
}

static int find_request(Handle handle) { return handle == 0 ? -1 : find_place(handle, handle); }

void track_request(const struct MpiCall* call, const struct Communicator* comm,
                   const struct WatchCall* record) {
  const Handle handle = handle_at(pointer_argument(call, role_new_request), 0);
  lock_tables();
  int place = find_request(handle); /* calls that complete at once may share a handle */
  if (place < 0) place = find_place(handle, 0);
  if (place < 0) place = ways * (int)hash_handle(handle, set_bits);
  request_handles[place] = handle;
  struct Request* const request = &requests[place];
  request->serial = __atomic_load_n(&last_serial, __ATOMIC_RELAXED) + 1;
  __atomic_store_n(&last_serial, request->serial, __ATOMIC_RELAXED);
  request->comm = comm->handle;
  request->comm_id = comm->id;
  request->group = comm->group;
  request->status_has_source = !has_argument(call, role_destination); /* not in MPICH's isendrecv */
  request->record = *record;
  if (record->root == watch_anybody) __atomic_store_n(&has_any_source, true, __ATOMIC_RELAXED);
  unlock_tables();
}

void count_sender(Handle comm, uint64_t comm_id, Word statuses, int index) {
  const struct Communicator* const found = find_communicator(comm);
  if (found == NULL || found->id != comm_id) return;
  const int sender = job_rank(found, source_of_status(statuses, index));
  if (sender >= 0) count_received(sender);
}

/* A cancelled receive may end without a message. */
int watch_abandon(struct MpiCall* call) {
  const void* const handle = pointer_argument(call, role_requests);
  lock_tables();
  const int place = handle == NULL ? -1 : find_request(handle_at(handle, 0));
  if (place >= 0) request_handles[place] = 0;
  unlock_tables();
  return call_real(call);
}

/* Which of its requests a wait shows. Among equals it is the last. */
static int interest_in(const struct WatchCall* record) {
  if (record->pattern == watch_receive) return record->root >= 0 ? 4 : 2;
  return record->pattern == watch_send ? 1 : 3;
}

static int wait_for_all(struct MpiCall* call, const Handle* handles, int count) {
  int32_t sources[watch_most_sources];
  int source_count = 0;
  const struct Request* shown = NULL;
  lock_tables();
  for (int i = 0; i < count; ++i) {
    const int place = find_request(handles[i]);
    if (place < 0) continue;
    const struct Request* const request = &requests[place];
    const struct WatchCall* const record = &request->record;
    if (process.log->groups[request->group].id != request->comm_id) continue;
    if (shown == NULL || interest_in(record) >= interest_in(&shown->record)) shown = request;
    if (record->pattern != watch_receive || record->root < 0) continue;
    int known = 0;
    while (known < source_count && sources[known] != record->root) ++known;
    if (known == source_count && known < watch_most_sources) sources[source_count++] = record->root;
  }
  if (shown == NULL) {
    unlock_tables();
    return watch_blocker(call);
  }
  const struct WatchCall record = shown->record;
  const int group = shown->group;
  unlock_tables();
  return wait_in(call, group, &record, sources, source_count);
}

/* MPI has freed the handle, so one that is newer than `serial` is another thread's. */
static void end_request(const struct MpiCall* call, Handle handle, int index, uint64_t serial,
                        bool has_succeeded) {
  lock_tables();
  const int place = find_request(handle);
  if (place < 0 || requests[place].serial > serial) {
    unlock_tables();
    return;
  }
  request_handles[place] = 0;
  const struct Request* const request = &requests[place];
  const bool has_received = has_succeeded && request->record.pattern == watch_receive;
  const int source = has_received ? request->record.root : watch_nobody;
  const bool needs_status = source == watch_anybody && request->status_has_source;
  const Handle comm = request->comm;
  const uint64_t comm_id = request->comm_id;
  unlock_tables();

  if (source >= 0) count_received(source);
  if (!needs_status) return;
  if (has_argument(call, role_status)) {
    const Word status = argument(call, role_status);
    if (status != abi.status_ignore) count_sender(comm, comm_id, status, 0);
  } else if (has_argument(call, role_statuses)) {
    const Word statuses = argument(call, role_statuses);
    if (statuses != abi.status_ignore) count_sender(comm, comm_id, statuses, index);
  }
}

/* MPI overwrites the handles of the requests that it completes, whatever the call. */
int watch_completion(struct MpiCall* call) {
  const int count = has_argument(call, role_count) ? (int)argument(call, role_count) : 1;
  const void* const array = pointer_argument(call, role_requests);
  if (count <= 0 || array == NULL) return call_real(call);
  Handle on_stack[most_handles_on_stack];
  Handle* const before = count <= most_handles_on_stack ? on_stack : malloc(count * sizeof *before);
  if (before == NULL) {
    process.log->is_incomplete = true;
    return call_real(call);
  }
  for (int i = 0; i < count; ++i) before[i] = handle_at(array, i);
  const uint64_t serial = __atomic_load_n(&last_serial, __ATOMIC_RELAXED);
  _Alignas(size_t) int spare_status[status_ints];
  if (has_argument(call, role_status) && __atomic_load_n(&has_any_source, __ATOMIC_RELAXED)) {
    ask_for_status(call, spare_status);
  }

  const int result = !shows_wait(call)              ? call_real(call)
                     : has_trait(call, any_request) ? watch_blocker(call)
                                                    : wait_for_all(call, before, count);
  for (int i = 0; i < count; ++i) {
    if (result != 0 || handle_at(array, i) != before[i]) {
      end_request(call, before[i], i, serial, result == 0);
    }
  }
  if (before != on_stack) free(before);
  return result;
}
