// Opens and closes an MPI session twice, as two libraries in one program would, and prints what
// mpi_sum does in each. Given a rank, that one does not close the second.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  for (int round = 1; round <= 2; ++round) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm world;
    int rank, size, sum;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "sum", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &world);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    const int own = rank + 1;
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, world);
    printf("rank %d of %d: sum %d\n", rank, size, sum);
    if (round == 2 && argc > 1 && rank == atoi(argv[1])) return 0;
    MPI_Comm_free(&world);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
  }
  return 0;
}
