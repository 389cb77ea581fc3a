#include "calls.h"

#include "communicators.h"
#include "requests.h"
#include "wait.h"

static struct Communicator* communicator_of(const struct MpiCall* call) {
  return find_communicator(as_handle(argument(call, role_comm)));
}

int watch_blocker(struct MpiCall* call) {
  if (has_argument(call, role_new_request)) return call_real(call);
  struct WatchCall record;
  describe_plainly(call, &record);
  return wait_in(call, -1, &record, NULL, 0);
}

/* Gives the type if it is a basic one. */
static const struct BasicType* describe_data(const struct MpiCall* call, enum Role count_role,
                                             enum Role type_role, struct WatchCall* record) {
  if (has_argument(call, count_role)) {
    const Word word = argument(call, count_role);
    const int64_t count = has_trait(call, large_counts) ? (int64_t)word : (int)word;
    if (count >= 0) record->count = count;
  }
  if (!has_argument(call, type_role)) return NULL;
  static const struct BasicType derived = {"derived"};
  const struct BasicType* const type = find_basic_type(as_handle(argument(call, type_role)));
  memcpy(record->type, (type != NULL ? type : &derived)->name, sizeof record->type);
  return type;
}

/* A difference in these records ends the job, so they hold only what must be equal. */
static void describe_collective(const struct MpiCall* call, const struct Communicator* comm,
                                struct WatchCall* record) {
  describe_plainly(call, record);
  record->operation_must_agree = true;
  bool uses_roots_data = false;
  if (has_argument(call, role_root)) {
    const int root = (int)argument(call, role_root);
    record->root = job_rank(comm, root);
    uses_roots_data = root == comm->rank && has_argument(call, role_roots_count);
  }
  const struct BasicType* const type =
      describe_data(call, uses_roots_data ? role_roots_count : role_count,
                    uses_roots_data ? role_roots_type : role_type, record);
  const bool is_sized = type != NULL && record->count != WATCH_UNKNOWN;
  const bool moves_data = is_sized && record->count > 0;
  if (is_sized) record->bytes = record->count * type->bytes;
  record->type_must_agree = moves_data && (has_argument(call, role_op) || !type->is_loose);
  if (has_argument(call, role_op) && record->count != 0) {
    const void* const reduction = find_reduction(as_handle(argument(call, role_op)));
    if (reduction != NULL) memcpy(record->reduction, reduction, sizeof record->reduction);
  }
  const bool is_for_all =
      has_trait(call, needs_all) && (moves_data || !has_argument(call, role_count));
  record->pattern = is_for_all ? watch_all : watch_some;
}

/* MPI turns down a bad argument before it involves other ranks, which need not have made the call
 * at all. Ranks that disagree get one of the other errors. */
static bool was_turned_down(int result) {
  int error_class = 0;
  abi.Error_class(result, &error_class);
  return error_class < abi.err_truncate || error_class > abi.err_truncate + 2;
}

int watch_collective(struct MpiCall* call) {
  const struct Communicator* const comm = communicator_of(call);
  if (comm == NULL) return watch_blocker(call);
  struct WatchGroup* const group = &process.log->groups[comm->group];
  struct WatchCall record;
  describe_collective(call, comm, &record);
  record.sequence = group->issued + 1; /* threads must take turns at one communicator */
  watch_record(group, &record);

  const bool is_blocking = !has_argument(call, role_new_request);
  const int result = is_blocking ? wait_in(call, comm->group, &record, NULL, 0) : call_real(call);
  if (result != 0) {
    if (has_argument(call, role_new_comm) || was_turned_down(result)) {
      process.log->is_incomplete = true;
    }
    return result;
  }
  if (!is_blocking) track_request(call, comm, &record);
  if (has_argument(call, role_new_comm)) adopt_communicator(call, comm, record.sequence);
  return 0;
}

int watch_create_group(struct MpiCall* call) {
  const struct Communicator* const parent = communicator_of(call);
  const int result = watch_blocker(call);
  if (parent != NULL && result == 0) adopt_communicator(call, parent, 0);
  return result;
}

int watch_comm_free(struct MpiCall* call) {
  const void* const handle = pointer_argument(call, role_comm_to_free);
  struct Communicator* const comm = handle == NULL ? NULL : find_communicator(handle_at(handle, 0));
  if (comm != NULL) begin_freeing(comm);
  const int result = watch_blocker(call);
  if (comm != NULL) end_freeing(comm, result == 0);
  return result;
}

static int peer_of(const struct MpiCall* call, const struct Communicator* comm, enum Role role) {
  if (!has_argument(call, role)) return watch_nobody;
  const int rank = (int)argument(call, role);
  return role == role_source && rank == abi.any_source ? watch_anybody : job_rank(comm, rank);
}

int watch_message(struct MpiCall* call) {
  const struct Communicator* const comm = communicator_of(call);
  if (comm == NULL) return watch_blocker(call);
  const int destination = peer_of(call, comm, role_destination);
  int32_t source = peer_of(call, comm, role_source);
  if (destination == watch_nobody && source == watch_nobody) return call_real(call);
  if (destination >= 0) count_sent(destination);

  struct WatchCall record;
  describe_plainly(call, &record);
  describe_data(call, role_count, role_type, &record);
  record.pattern = source != watch_nobody ? watch_receive : watch_send;
  record.root = source != watch_nobody ? source : destination;
  if (has_argument(call, role_new_request)) {
    const int result = call_real(call);
    if (result == 0) track_request(call, comm, &record);
    return result;
  }

  const uint64_t comm_id = comm->id;
  _Alignas(size_t) int spare_status[status_ints];
  if (source == watch_anybody) ask_for_status(call, spare_status);
  const int result = wait_in(call, comm->group, &record, &source, source >= 0);
  if (result != 0 || has_trait(call, only_looks)) return result;
  if (has_argument(call, role_flag) && *(int*)pointer_argument(call, role_flag) == 0) return 0;
  if (source == watch_anybody) {
    count_sender(as_handle(argument(call, role_comm)), comm_id, argument(call, role_status), 0);
  } else if (source >= 0) {
    count_received(source);
  }
  return 0;
}

/* We do not see how often it is started, so the peer's count must never catch up. */
int watch_persistent_send(struct MpiCall* call) {
  const struct Communicator* const comm = communicator_of(call);
  const int peer = comm == NULL ? watch_nobody : peer_of(call, comm, role_destination);
  if (peer >= 0) {
    __atomic_fetch_or(&watch_traffic(process.log)[peer].sent, UINT32_C(1) << 31, __ATOMIC_RELAXED);
  }
  return call_real(call);
}

int watch_finalize(struct MpiCall* call) {
  const int result = call_real(call);
  if (result != 0) return result;
  process.log->has_left = true; /* in case a callback that failed has kept ours from running */
  __atomic_store_n(&process.phase, phase_off, __ATOMIC_RELEASE);
  return 0;
}
