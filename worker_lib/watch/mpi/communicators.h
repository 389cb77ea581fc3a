/* The communicators that are groups in the log: MPI_COMM_WORLD, and those of several ranks that
 * descend from it. All members of one know it, or none does. */
#pragma once

#include "functions.h"

struct Communicator {
  Handle handle;
  uint64_t id;
  int group; /* its index in the log */
  int size;
  int rank;
  /* Each member's rank in the job plus 1, or 0 until it is needed. Null if they are the same. */
  int* job_ranks;
  uintptr_t freeing_thread;
  struct Communicator* next;
};

void open_world(void);
/* Null if it is not one of them. */
struct Communicator* find_communicator(Handle handle);

/* After a successful call that has made one. The sequence is that call's in the parent, or 0 for
 * MPI_Comm_create_group. */
void adopt_communicator(const struct MpiCall* call, const struct Communicator* parent,
                        uint64_t sequence);
/* These go round the real call. */
void begin_freeing(struct Communicator* comm);
void end_freeing(struct Communicator* comm, bool is_freed);

int look_up_job_rank(const struct Communicator* comm, int rank);

/* watch_nobody for MPI_PROC_NULL and whatever else is no member. */
static inline int job_rank(const struct Communicator* comm, int rank) {
  if (rank < 0 || rank >= comm->size) return watch_nobody;
  if (comm->job_ranks == NULL) return rank;
  const int known = __atomic_load_n(&comm->job_ranks[rank], __ATOMIC_RELAXED);
  return known != 0 ? known - 1 : look_up_job_rank(comm, rank);
}
