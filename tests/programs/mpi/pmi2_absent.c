// Rank 0 waits for a node's attribute that nobody puts.
//
// usage: pmi2_absent waits|fences|ends    which is what the other ranks do
#include <slurm/pmi2.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char** argv) {
  int spawned, size, rank, program, found = -1;
  char value[PMI2_MAX_VALLEN];
  if (argc != 2 || PMI2_Init(&spawned, &size, &rank, &program) != PMI2_SUCCESS) return 3;
  if (rank == 0 || strcmp(argv[1], "waits") == 0) {
    PMI2_Info_GetNodeAttr("absent", value, sizeof value, &found, 1);
    printf("found: %d\n", found);
  }
  if (strcmp(argv[1], "fences") == 0) PMI2_KVS_Fence();
  return PMI2_Finalize();
}
