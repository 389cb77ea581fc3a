// Spawns copies of itself. Parents and children merge, sum, and print what they see.
//
// usage: mpi_family [WORD...]
//   children=N  how many each spawn makes        rounds=N   spawns so often, one after another
//   run=PATH    another program for them         depth=N    the children spawn too, so deep
//   multiple    two commands, of 1 and N ranks   info:K=V   an info key
//   show=NAME   all print that variable          where      all print host, folder and CPUs
//   names       they meet again by a published name, and connect and accept
//   fault=KIND  the last child does that: exit, unfinalized, abort, kill or hang
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char** words;

static const char* word(const char* prefix, const char* otherwise) {
  for (char** each = words + 1; *each != NULL; ++each) {
    if (strncmp(*each, prefix, strlen(prefix)) == 0) return *each + strlen(prefix);
  }
  return otherwise;
}

static int attribute(int key) {
  int* value = NULL;
  int is_set = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &is_set);
  return is_set ? *value : -1;
}

static void introduce(const char* role, int rank) {
  if (word("show=", NULL) != NULL) {
    const char* const value = getenv(word("show=", NULL));
    printf("%s %d has %s\n", role, rank, value != NULL ? value : "nothing");
  }
  if (word("where", NULL) == NULL) return;
  char host[256];
  char folder[4096];
  cpu_set_t cpus;
  gethostname(host, sizeof host);
  sched_getaffinity(0, sizeof cpus, &cpus);
  printf("%s %d on %s in %s, program %d, universe %d, CPUs", role, rank, host,
         getcwd(folder, sizeof folder), attribute(MPI_APPNUM), attribute(MPI_UNIVERSE_SIZE));
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &cpus)) printf(" %d", cpu);
  }
  printf("\n");
}

static void count_all(MPI_Comm relatives, int is_child, const char* occasion) {
  MPI_Comm all;
  int rank;
  int count = 1;
  MPI_Intercomm_merge(relatives, is_child, &all);
  MPI_Comm_rank(all, &rank);
  MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, all);
  if (rank == 0) printf("%s: %d ranks\n", occasion, count);
  MPI_Comm_free(&all);
}

static void meet_by_name(MPI_Comm relatives, int is_child, int rank) {
  char port[MPI_MAX_PORT_NAME] = "";
  MPI_Comm again;
  if (!is_child && rank == 0) {
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name("family", MPI_INFO_NULL, port);
  }
  MPI_Barrier(relatives);
  if (is_child && rank == 0) MPI_Lookup_name("family", MPI_INFO_NULL, port);
  (is_child ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &again);
  count_all(again, is_child, "connected");
  MPI_Comm_disconnect(&again);
  if (is_child || rank != 0) return;
  MPI_Unpublish_name("family", MPI_INFO_NULL, port);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  if (MPI_Lookup_name("family", MPI_INFO_NULL, port) != MPI_SUCCESS) printf("name is gone\n");
}

static void misbehave(const char* fault) {
  fprintf(stderr, "about to %s\n", fault);
  if (strcmp(fault, "exit") == 0) exit(7);
  if (strcmp(fault, "unfinalized") == 0) exit(0);
  if (strcmp(fault, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, 9);
  if (strcmp(fault, "kill") == 0) raise(SIGKILL);
  if (strcmp(fault, "hang") == 0) pause();
}

static void live_with(MPI_Comm relatives, int is_child, int rank) {
  count_all(relatives, is_child, "spawned");
  if (word("names", NULL) != NULL) meet_by_name(relatives, is_child, rank);
  int size;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const char* const fault = word("fault=", NULL);
  if (fault != NULL && is_child && rank == size - 1) misbehave(fault);
  if (fault != NULL) MPI_Barrier(relatives);
  MPI_Comm_disconnect(&relatives);
}

static void spawn(int depth, int rank) {
  MPI_Info info;
  MPI_Info_create(&info);
  char deeper[32];
  snprintf(deeper, sizeof deeper, "depth=%d", depth - 1);
  char* arguments[64] = {deeper};
  for (int i = 1; words[i] != NULL && i < 63; ++i) {
    arguments[i] = words[i];
    if (strncmp(words[i], "info:", 5) != 0) continue;
    char* const key = strdup(words[i] + 5);
    char* const value = strchr(key, '=');
    *value = '\0';
    MPI_Info_set(info, key, value + 1);
  }
  char* const program = (char*)word("run=", words[0]);
  const int children = atoi(word("children=", "2"));
  MPI_Comm relatives;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const int error = word("multiple", NULL) == NULL
                        ? MPI_Comm_spawn(program, arguments, children, info, 0, MPI_COMM_WORLD,
                                         &relatives, MPI_ERRCODES_IGNORE)
                        : MPI_Comm_spawn_multiple(2, (char*[]){program, program},
                                                  (char**[]){arguments, arguments},
                                                  (int[]){1, children}, (MPI_Info[]){info, info}, 0,
                                                  MPI_COMM_WORLD, &relatives, MPI_ERRCODES_IGNORE);
  MPI_Info_free(&info);
  if (error != MPI_SUCCESS) {
    printf("spawn failed\n");
    return;
  }
  MPI_Comm_set_errhandler(relatives, MPI_ERRORS_ARE_FATAL);
  live_with(relatives, 0, rank);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  setlinebuf(stdout);
  words = argv;
  int rank;
  MPI_Comm parent;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_get_parent(&parent);
  const int is_child = parent != MPI_COMM_NULL;
  introduce(is_child ? "child" : "parent", rank);
  const int depth = atoi(word("depth=", "1"));
  const int rounds = is_child ? 1 : atoi(word("rounds=", "1"));
  for (int round = 0; round < rounds && depth > 0; ++round) spawn(depth, rank);
  if (is_child) live_with(parent, 1, rank);
  return MPI_Finalize();
}
