/* A PMPI tool, as a profiler would be. */
#include <mpi.h>
#include <stdio.h>

int MPI_Barrier(MPI_Comm comm) {
  puts("tool: barrier");
  return PMPI_Barrier(comm);
}

int MPI_Recv(void* data, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
             MPI_Status* status) {
  puts("tool: recv");
  return PMPI_Recv(data, count, type, source, tag, comm, status);
}
