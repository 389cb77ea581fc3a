// Moves large blocks in each way for which an MPI may read another rank's memory directly.
#include <mpi.h>
#include <stdio.h>

enum { count = 1 << 19 };
static int mine[count], theirs[count];

static void expect(const char* what, int value) {
  for (int i = 0; i < count; ++i) {
    if (theirs[i] == value) continue;
    fprintf(stderr, "%s gave %d, not %d\n", what, theirs[i], value);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

// Within the node, since Debian's Open MPI has no windows over TCP.
static void get_from_neighbour(int rank) {
  int local_rank, local_size, values[64];
  const int value = rank + 1;
  MPI_Comm node;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &local_rank);
  MPI_Comm_size(node, &local_size);
  if (local_size == 1 || local_size > 64) return;
  MPI_Allgather(&value, 1, MPI_INT, values, 1, MPI_INT, node);
  const int neighbour = (local_rank + 1) % local_size;
  MPI_Win window;
  MPI_Win_create(mine, sizeof mine, sizeof *mine, MPI_INFO_NULL, node, &window);
  MPI_Win_fence(0, window);
  MPI_Get(theirs, count, MPI_INT, neighbour, 0, count, MPI_INT, window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
  expect("MPI_Get", values[neighbour]);
}

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int next = (rank + 1) % size, previous = (rank + size - 1) % size;
  for (int i = 0; i < count; ++i) mine[i] = rank + 1;

  MPI_Sendrecv(mine, count, MPI_INT, next, 0, theirs, count, MPI_INT, previous, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  expect("MPI_Sendrecv", previous + 1);

  get_from_neighbour(rank);

  MPI_Bcast(rank == 0 ? mine : theirs, count, MPI_INT, 0, MPI_COMM_WORLD);
  if (rank != 0) expect("MPI_Bcast", 1);

  MPI_Allreduce(mine, theirs, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  expect("MPI_Allreduce", size * (size + 1) / 2);
  printf("rank %d of %d: sum %d\n", rank, size, theirs[0]);
  return MPI_Finalize();
}
