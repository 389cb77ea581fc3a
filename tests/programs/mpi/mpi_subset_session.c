// The odd ranks make a communicator from a session, and then all ranks make one. Each prints what
// mpi_sum does in those.
#include <mpi.h>
#include <stdio.h>

static void sum_in(MPI_Group group, const char* tag) {
  MPI_Comm comm;
  int rank, size, sum;
  MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  const int own = rank + 1;
  MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, comm);
  printf("rank %d of %d: sum %d\n", rank, size, sum);
  MPI_Comm_free(&comm);
}

int main(void) {
  MPI_Session session;
  MPI_Group all;
  MPI_Group half;
  int rank, size;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
  MPI_Group_rank(all, &rank);
  MPI_Group_size(all, &size);
  MPI_Group_range_incl(all, 1, (int[][3]){{1, size - 1, 2}}, &half);
  if (rank % 2 == 1) sum_in(half, "odd");
  sum_in(all, "all");
  MPI_Group_free(&half);
  MPI_Group_free(&all);
  return MPI_Session_finalize(&session);
}
