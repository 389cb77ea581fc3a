/* MPI programs for test_watch_harm.py. The argument names one. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int rank;
static int values[2];

static void send_to(int peer, MPI_Comm comm) { MPI_Send(values, 1, MPI_INT, peer, 0, comm); }

static void receive_from(int peer) {
  MPI_Recv(values, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static int send_late(MPI_Comm comm, int key, void* value, void* state) {
  (void)comm, (void)key, (void)value, (void)state;
  sleep(2);
  send_to(1, MPI_COMM_WORLD);
  return MPI_SUCCESS;
}

/* Rank 0 makes its only call from within MPI_Finalize. */
static void send_in_callback(MPI_Comm owner) {
  if (rank == 1) return receive_from(0);
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, send_late, &key, NULL);
  MPI_Comm_set_attr(owner, key, NULL);
}

/* The child's end is not the rank's. */
static void fork_a_child(void) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) return receive_from(0);
  if (fork() == 0) _exit(0);
  int status = 1;
  wait(&status);
  if (status != 0) abort();
  sleep(2);
  send_to(1, MPI_COMM_WORLD);
}

/* A receive outlives its communicator. */
static void free_while_receiving(MPI_Comm copy) {
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Irecv(values, 1, MPI_INT, 1, 0, copy, &request);
  if (rank == 1) {
    sleep(1);
    MPI_Ssend(values, 1, MPI_INT, 0, 0, copy);
  }
  MPI_Comm_free(&copy);
  if (rank == 0) sleep(4);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Rank 1 waits in two communicators at once, and rank 0 has freed the one that it does not use. */
static void free_one_of_two(MPI_Comm copy) {
  if (rank == 1) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(&values[0], 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(&values[1], 1, MPI_INT, 2, 0, copy, &requests[1]);
    MPI_Waitall(2, requests, statuses);
  }
  if (rank == 2) send_to(1, copy);
  MPI_Comm_free(&copy);
  if (rank == 0) {
    sleep(3);
    send_to(1, MPI_COMM_WORLD);
  }
}

static void with_copy_of_world(void (*program)(MPI_Comm copy)) {
  MPI_Comm copy;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  program(copy);
  MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  const char* const name = argv[1];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (strcmp(name, "self-callback") == 0) send_in_callback(MPI_COMM_SELF);
  if (strcmp(name, "world-callback") == 0) send_in_callback(MPI_COMM_WORLD);
  if (strcmp(name, "fork") == 0) fork_a_child();
  if (strcmp(name, "free-while-receiving") == 0) with_copy_of_world(free_while_receiving);
  if (strcmp(name, "free-one-of-two") == 0) with_copy_of_world(free_one_of_two);
  if (strcmp(name, "finalize-early") == 0 || strcmp(name, "deadlock") == 0) {
    MPI_Barrier(MPI_COMM_WORLD);
  }
  if (strncmp(name, "finalize-", 9) == 0 && rank == 1) receive_from(0);
  if (strcmp(name, "deadlock") == 0) receive_from(1 - rank);
  MPI_Finalize();
  if (rank == 1) puts("ok");
  return 0;
}
