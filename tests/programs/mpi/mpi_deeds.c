// mpi_deeds DEED [RANK [NUMBER]]: does something other than summing. RANK is the one that strays.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Prints the rank, its program's number, how many ranks share its memory, and the sum of all ranks.
static void describe(int rank) {
  int *program, known, sharing, sum;
  MPI_Comm node;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &program, &known);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &sharing);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("%d %d %d %d\n", rank, known ? *program : -1, sharing, sum);
}

int main(int argc, char** argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  const char* deed = argv[1];
  const int number = argc > 3 ? atoi(argv[3]) : 0;
  if (strcmp(deed, "describe") == 0) {
    describe(rank);
  } else if (strcmp(deed, "hang") == 0) {
    printf("hanging\n");
    fflush(stdout);
    pause();
  } else if (rank == atoi(argv[2])) {
    if (strcmp(deed, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, number);
    if (strcmp(deed, "exit") == 0) exit(number);
    if (strcmp(deed, "kill") == 0) raise(SIGKILL);
    if (strcmp(deed, "sleep") == 0) sleep(number);
  }
  return MPI_Finalize();
}
