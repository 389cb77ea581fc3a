// Uses Slurm's libpmi2 as an MPI would: each rank learns its neighbour's value, its node's, and a
// published one. Given a host, rank 0 also spawns a copy there, which prints what it was left.
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(call) ((call) == PMI2_SUCCESS ? (void)0 : fail(#call))

static void fail(const char* call) {
  fprintf(stderr, "failed: %s\n", call);
  exit(3);
}

int main(int argc, char** argv) {
  int spawned, size, rank, program, length, found;
  char job[256], key[PMI2_MAX_KEYLEN], value[PMI2_MAX_VALLEN];
  char leader[PMI2_MAX_VALLEN], mapping[PMI2_MAX_VALLEN], port[PMI2_MAX_VALLEN];
  CHECK(PMI2_Init(&spawned, &size, &rank, &program));
  CHECK(PMI2_Job_GetId(job, sizeof job));
  if (spawned) {
    CHECK(PMI2_KVS_Get(job, PMI2_ID_NULL, "heirloom", value, sizeof value, &length));
    gethostname(leader, sizeof leader);
    printf("child of %d on %s was left %s\n", size, leader, value);
    return PMI2_Finalize();
  }
  snprintf(key, sizeof key, "address-%d", rank);
  snprintf(value, sizeof value, "at;%d", rank);
  CHECK(PMI2_KVS_Put(key, value));
  const char* const local_rank = getenv("XRUN_LOCAL_RANK");
  if (local_rank != NULL && strcmp(local_rank, "0") == 0)
    CHECK(PMI2_Info_PutNodeAttr("first", key));
  CHECK(PMI2_Info_GetNodeAttr("first", leader, sizeof leader, &found, 1));
  if (rank == 0) CHECK(PMI2_Nameserv_publish("ring", NULL, "door"));
  CHECK(PMI2_KVS_Fence());
  snprintf(key, sizeof key, "address-%d", (rank + 1) % size);
  CHECK(PMI2_KVS_Get(job, PMI2_ID_NULL, key, value, sizeof value, &length));
  CHECK(PMI2_Info_GetJobAttr("PMI_process_mapping", mapping, sizeof mapping, &found));
  CHECK(PMI2_Nameserv_lookup("ring", NULL, port, sizeof port));
  printf("%d of %d: %s %s %s %s\n", rank, size, value, leader, mapping, port);
  if (argc > 1 && rank == 0) {
    sleep(1); /* by then the other node's agent has left, and the child needs a new one */
    const struct MPID_Info heirloom = {.key = "heirloom", .value = "a clock"};
    const struct MPID_Info host = {.key = "host", .value = argv[1]};
    int errors[1];
    CHECK(PMI2_Job_Spawn(1, (const char*[]){argv[0]}, (int[]){0}, (const char**[]){NULL},
                         (int[]){1}, (int[]){1}, (const struct MPID_Info*[]){&host}, 1,
                         (const struct MPID_Info*[]){&heirloom}, job, sizeof job, errors));
  }
  return PMI2_Finalize();
}
