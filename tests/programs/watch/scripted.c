/* An ordinary MPI program that takes its steps from its arguments, as tests/support/watched_jobs.py
 * describes them. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { most_ranks = 10, most_groups = 8, most_elements = 1 << 22 };

struct Step {
  const char* verb;
  int number, peer, tag;
};

static float in[most_elements], out[most_elements];
static MPI_Comm groups[most_groups], group;
static int groups_made, last_sender;

static int is(const struct Step* step, const char* verb) { return strcmp(step->verb, verb) == 0; }

static int from_environment(const char* name) { return (int)strtol(getenv(name), NULL, 10); }

static int group_size(void) {
  int size = 0;
  MPI_Comm_size(group, &size);
  return size;
}

static int group_rank_of(int job_rank) {
  if (job_rank < 0) return MPI_ANY_SOURCE;
  MPI_Group world, members;
  int rank = 0;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Comm_group(group, &members);
  MPI_Group_translate_ranks(world, 1, &job_rank, members, &rank);
  MPI_Group_free(&world);
  MPI_Group_free(&members);
  return rank;
}

static void write_checkpoint(void) {
  while (access("go", F_OK) != 0) usleep(20000);
}

static void split(int colours) {
  for (int rank = from_environment("XRUN_SIZE") - 1; rank > from_environment("XRUN_RANK"); rank--)
    colours /= 10;
  MPI_Comm_split(MPI_COMM_WORLD, colours % 10, 0, &groups[groups_made++]);
}

static void uneven_alltoall(int unit) {
  int sent[most_ranks], received[most_ranks], places[most_ranks], rank = 0;
  MPI_Comm_rank(group, &rank);
  for (int peer = 0; peer < group_size(); peer++) {
    sent[peer] = unit * ((rank + 2 * peer) % 3);
    received[peer] = unit * ((peer + 2 * rank) % 3);
    places[peer] = 2 * unit * peer;
  }
  MPI_Alltoallv(in, sent, places, MPI_FLOAT, out, received, places, MPI_FLOAT, group);
}

static void broadcast_strided(int count, int root) {
  MPI_Datatype every_other;
  MPI_Type_vector(count, 1, 2, MPI_FLOAT, &every_other);
  MPI_Type_commit(&every_other);
  MPI_Bcast(out, 1, every_other, root, group);
  MPI_Type_free(&every_other);
}

/* Everybody sends before anybody receives, which is a deadlock only with blocking sends. */
static void exchange(int count, int tag) {
  MPI_Request requests[most_ranks];
  MPI_Status statuses[most_ranks];
  const int size = group_size();
  for (int peer = 0; peer < size; peer++)
    MPI_Isend(in, count, MPI_FLOAT, peer, tag, group, &requests[peer]);
  for (int peer = 0; peer < size; peer++)
    MPI_Recv(out, count, MPI_FLOAT, peer, tag, group, MPI_STATUS_IGNORE);
  MPI_Waitall(size, requests, statuses);  // NOLINT(*MPI-Checker): it cannot follow the loop
}

static int take_own_step(const struct Step* step) {
  if (is(step, "nap")) {
    usleep(1000 * step->number);
  } else if (is(step, "hang")) {
    if (from_environment("XRUN_ATTEMPT") == 0) write_checkpoint();
  } else if (is(step, "say")) {
    printf("step %d\n", step->number);
    fflush(stdout);
  } else if (is(step, "exit")) {
    exit(step->number);
  } else if (is(step, "raise")) {
    abort();
  } else if (is(step, "init")) {
    MPI_Init(NULL, NULL);
    group = groups[groups_made++] = MPI_COMM_WORLD;
  } else if (is(step, "finalize")) {
    MPI_Finalize();
  } else if (is(step, "use")) {
    group = groups[step->number];
  } else {
    return 0;
  }
  return 1;
}

static int take_collective_step(const struct Step* step) {
  const int count = step->number;
  if (is(step, "split")) {
    split(step->number);
  } else if (is(step, "barrier")) {
    MPI_Barrier(group);
  } else if (is(step, "allreduce")) {
    MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, group);
  } else if (is(step, "allreduce_integers")) {
    MPI_Allreduce((void*)in, (void*)out, count, MPI_INT, MPI_SUM, group);
  } else if (is(step, "allreduce_async")) {
    MPI_Request request;
    MPI_Iallreduce(in, out, count, MPI_FLOAT, MPI_SUM, group, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else if (is(step, "allgather")) {
    MPI_Allgather(in, count, MPI_FLOAT, out, count, MPI_FLOAT, group);
  } else if (is(step, "broadcast")) {
    MPI_Bcast(out, count, MPI_FLOAT, group_rank_of(step->peer), group);
  } else if (is(step, "broadcast_strided")) {
    broadcast_strided(count, group_rank_of(step->peer));
  } else if (is(step, "reduce")) {
    MPI_Reduce(in, out, count, MPI_FLOAT, MPI_SUM, group_rank_of(step->peer), group);
  } else if (is(step, "uneven_alltoall")) {
    uneven_alltoall(count);
  } else {
    return 0;
  }
  return 1;
}

static int take_message_step(const struct Step* step) {
  if (is(step, "send")) {
    MPI_Send(in, step->number, MPI_FLOAT, group_rank_of(step->peer), step->tag, group);
  } else if (is(step, "recv")) {
    MPI_Status status;
    MPI_Recv(out, step->number, MPI_FLOAT, group_rank_of(step->peer), step->tag, group, &status);
    last_sender = status.MPI_SOURCE;
  } else if (is(step, "reply")) {
    MPI_Send(in, step->number, MPI_FLOAT, last_sender, step->tag, group);
  } else if (is(step, "exchange")) {
    exchange(step->number, step->tag);
  } else {
    return 0;
  }
  return 1;
}

static int next_number(void) { return (int)strtol(strtok(NULL, " "), NULL, 10); }

int main(int argc, char** argv) {
  for (int i = 1; i < argc; i++) {
    if (strchr(strtok(argv[i], " "), '0' + from_environment("XRUN_RANK")) == NULL) continue;
    struct Step step = {.verb = strtok(NULL, " ")};
    step.number = next_number();
    step.peer = next_number();
    step.tag = next_number();
    if (!take_own_step(&step) && !take_collective_step(&step) && !take_message_step(&step)) {
      fprintf(stderr, "no such step: %s\n", step.verb);
      return 2;
    }
  }
  return 0;
}
