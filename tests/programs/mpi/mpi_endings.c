// mpi_endings STEP...: starts MPI, sums once, and takes the steps in turn. One that begins with a
// rank and a colon, as in 2:_exit, is for that rank alone.
//   finalize, sum, exit, _exit, run=COMMAND, exec=COMMAND
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void sum_ranks(int rank, int size) {
  const int own = rank + 1;
  int sum;
  MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("rank %d of %d: sum %d\n", rank, size, sum);
  fflush(stdout);
}

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  sum_ranks(rank, size);
  for (int i = 1; i < argc; ++i) {
    char* step;
    const long only = strtol(argv[i], &step, 10);
    if (*step == ':' && only != rank) continue;
    if (*step == ':') ++step;
    if (strcmp(step, "finalize") == 0) MPI_Finalize();
    if (strcmp(step, "sum") == 0) sum_ranks(rank, size);
    if (strcmp(step, "exit") == 0) exit(0);
    if (strcmp(step, "_exit") == 0) _exit(0);
    // NOLINTNEXTLINE(bugprone-command-processor): programs do call it
    if (strncmp(step, "run=", 4) == 0 && system(step + 4) != 0) return 3;
    if (strncmp(step, "exec=", 5) == 0) return execlp(step + 5, step + 5, (char*)NULL);
  }
  return 0;
}
