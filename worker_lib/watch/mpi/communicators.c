#include "communicators.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "process.h"

enum { bucket_bits = 8, most_member_sets = 4096 };

static struct Communicator world;
static struct Communicator communicators[watch_most_groups]; /* by their index in the log */
static struct Communicator* by_handle[1 << bucket_bits];

void open_world(void) {
  struct WatchLog* const log = process.log;
  world = (struct Communicator){abi.comm_world, 1, .size = (int)log->job_size, .rank = log->rank};
  world.group = xrun_watch_open_group(log, world.id, 0, log->job_size, "MPI_COMM_WORLD");
}

/* While one thread frees a communicator, MPI may give its handle to another. */
static bool answers_to(const struct Communicator* comm, Handle handle) {
  return comm->handle == handle &&
         (comm->freeing_thread == 0 || comm->freeing_thread == (uintptr_t)pthread_self());
}

struct Communicator* find_communicator(Handle handle) {
  if (handle == world.handle) return &world;
  lock_tables();
  struct Communicator* comm = by_handle[hash_handle(handle, bucket_bits)];
  while (comm != NULL && !answers_to(comm, handle)) comm = comm->next;
  unlock_tables();
  return comm;
}

/* One rank at a time, since MPI may search the whole world for each. */
int look_up_job_rank(const struct Communicator* comm, int rank) {
  Handle members = 0;
  Handle everyone = 0;
  int found = -1;
  if (abi.Comm_group(comm->handle, &members) == 0 && abi.Comm_group(world.handle, &everyone) == 0) {
    abi.Group_translate_ranks(members, 1, &rank, everyone, &found);
  }
  if (members != 0) abi.Group_free(&members);
  if (everyone != 0) abi.Group_free(&everyone);
  if (found < 0 || found >= world.size) {
    process.log->is_incomplete = true;
    return watch_nobody;
  }
  __atomic_store_n(&comm->job_ranks[rank], found + 1, __ATOMIC_RELAXED);
  return found;
}

static uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ (hash >> 31)) * UINT64_C(0xbf58476d1ce4e5b9) + value;
  return (hash ^ (hash >> 29)) * UINT64_C(0x94d049bb133111eb);
}

/* MPI_Comm_create_group has no number in the parent. Its members agree on how often they have made
 * it together with this tag. */
static uint64_t id_from_members(const struct Communicator* comm, uint64_t parent_id, int tag) {
  static struct {
    uint64_t hash;
    uint64_t uses;
  } sets[most_member_sets];
  uint64_t hash = mix(mix(parent_id, 0), (uint64_t)tag);
  for (int rank = 0; rank < comm->size; ++rank) hash = mix(hash, (uint64_t)job_rank(comm, rank));
  lock_tables();
  int i = 0;
  while (i < most_member_sets && sets[i].uses != 0 && sets[i].hash != hash) ++i;
  if (i < most_member_sets) {
    sets[i].hash = hash;
    hash = mix(hash, ++sets[i].uses);
  } else {
    process.log->is_incomplete = true;
  }
  unlock_tables();
  return hash;
}

static void add_communicator(struct Communicator comm, const char* operation) {
  char name[sizeof process.log->groups->name];
  snprintf(name, sizeof name, "a communicator from MPI_%c%.22s", toupper(*operation),
           operation + 1);
  lock_tables();
  comm.group = xrun_watch_open_group(process.log, comm.id, 0, comm.size, name);
  if (comm.group >= 0) {
    struct Communicator** const bucket = &by_handle[hash_handle(comm.handle, bucket_bits)];
    comm.next = *bucket;
    *bucket = &communicators[comm.group];
    **bucket = comm;
  } else {
    free(comm.job_ranks);
  }
  unlock_tables();
}

void adopt_communicator(const struct MpiCall* call, const struct Communicator* parent,
                        uint64_t sequence) {
  struct Communicator comm = {handle_at(pointer_argument(call, role_new_comm), 0),
                              mix(parent->id, sequence), .size = parent->size,
                              .rank = parent->rank};
  if (comm.handle == abi.comm_null) return;
  /* MPI must not be asked about a duplicate, which after MPI_Comm_idup is not ready. */
  const bool is_duplicate = has_trait(call, same_ranks);
  if (!is_duplicate) {
    abi.Comm_size(comm.handle, &comm.size);
    abi.Comm_rank(comm.handle, &comm.rank);
    if (comm.size < 2) return;
  }
  if (!is_duplicate || parent->job_ranks != NULL) {
    comm.job_ranks = calloc(comm.size, sizeof *comm.job_ranks);
    if (comm.job_ranks == NULL) {
      process.log->is_incomplete = true;
      return;
    }
  }
  if (sequence == 0) {
    comm.id = id_from_members(&comm, parent->id, (int)argument(call, role_tag));
  } else if (!is_duplicate) {
    comm.id = mix(comm.id, (uint64_t)job_rank(&comm, 0)); /* one call's results share no member */
  }
  add_communicator(comm, call->function->operation);
}

void begin_freeing(struct Communicator* comm) {
  lock_tables();
  comm->freeing_thread = (uintptr_t)pthread_self();
  unlock_tables();
}

void end_freeing(struct Communicator* comm, bool is_freed) {
  lock_tables();
  comm->freeing_thread = 0;
  struct Communicator** link = &by_handle[hash_handle(comm->handle, bucket_bits)];
  while (*link != NULL && *link != comm) link = &(*link)->next;
  if (is_freed && *link != NULL) {
    *link = comm->next;
    xrun_watch_close_group(process.log, comm->group);
    free(comm->job_ranks);
    *comm = (struct Communicator){0};
  }
  unlock_tables();
}
