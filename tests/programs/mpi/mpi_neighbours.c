// Prints the rank, and how many ranks share its socket, NUMA node, L3 cache and core. Open MPI
// only.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  const int types[] = {OMPI_COMM_TYPE_SOCKET, OMPI_COMM_TYPE_NUMA, OMPI_COMM_TYPE_L3CACHE,
                       OMPI_COMM_TYPE_CORE};
  int rank, sizes[4];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int i = 0; i < 4; ++i) {
    MPI_Comm group;
    MPI_Comm_split_type(MPI_COMM_WORLD, types[i], 0, MPI_INFO_NULL, &group);
    MPI_Comm_size(group, &sizes[i]);
  }
  printf("%d: %d %d %d %d\n", rank, sizes[0], sizes[1], sizes[2], sizes[3]);
  return MPI_Finalize();
}
