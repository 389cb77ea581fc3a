// The other ranks end at once. The last one waits for a file, and then spawns a copy on each list
// of hosts. MPI_Finalize would keep the others waiting, so this uses Slurm's libpmi2.
//
// usage: pmi2_last FILE HOSTS...
#include <slurm/pmi2.h>
#include <stdio.h>
#include <unistd.h>

static int spawn_on(const char* program, char* hosts) {
  char job[256];
  int error;
  const struct MPID_Info info = {.key = "host", .value = hosts};
  return PMI2_Job_Spawn(1, (const char*[]){program}, (int[]){0}, (const char**[]){NULL},
                        (const int[]){1}, (const int[]){1}, (const struct MPID_Info*[]){&info}, 0,
                        NULL, job, sizeof job, &error);
}

int main(int argc, char** argv) {
  int spawned, size, rank, program;
  char folder[4096];
  setlinebuf(stdout);
  if (PMI2_Init(&spawned, &size, &rank, &program) != PMI2_SUCCESS) return 3;
  spawned ? printf("child in %s\n", getcwd(folder, sizeof folder)) : puts("up");
  if (spawned || rank < size - 1) return PMI2_Finalize();
  while (access(argv[1], F_OK) != 0) usleep(10000);
  for (int i = 2; i < argc; ++i)
    printf("%s: %s\n", argv[i], spawn_on(argv[0], argv[i]) == PMI2_SUCCESS ? "done" : "failed");
  return PMI2_Finalize();
}
