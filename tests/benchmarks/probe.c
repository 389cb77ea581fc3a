/* One rank program for every launcher: built against libxrun (-DXRUN) or against an MPI.
 * usage: probe hello | bench | spin | mismatch | skip | late-init | no-init | crash */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int rank, size;

#ifdef XRUN
#include <xrun/xrun.h>
static xrun_comm* comm;
static void check(xrun_status s) {
  if (s != XRUN_OK) {
    fprintf(stderr, "probe: %s\n", xrun_last_error());
    exit(9);
  }
}
static void start(void) {
  check(xrun_init(NULL, &comm));
  rank = xrun_rank(comm);
  size = xrun_size(comm);
}
static void sum(const float* in, float* out, size_t n) {
  check(xrun_allreduce(comm, in, out, n, XRUN_F32, XRUN_SUM, NULL));
}
static void barrier(void) { check(xrun_barrier(comm)); }
static void stop(void) { check(xrun_finalize(comm)); }
#else
#include <mpi.h>
static void start(void) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
}
static void sum(const float* in, float* out, size_t n) {
  MPI_Allreduce(in, out, (int)n, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}
static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }
static void stop(void) { MPI_Finalize(); }
#endif

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec * 1e-9;
}
static int by_value(const void* a, const void* b) {
  double x = *(const double*)a, y = *(const double*)b;
  return (x > y) - (x < y);
}

static int rank_before_init(void) {
  const char* names[] = {"XRUN_RANK", "PMIX_RANK", "PMI_RANK", "PMI_ID"};
  for (int i = 0; i < 4; i++)
    if (getenv(names[i])) return atoi(getenv(names[i]));
  return -1;
}

static void verify(const float* out, size_t n) {
  const int sum_of_ranks = size * (size - 1) / 2;
  for (size_t i = 0; i < n; i++)
    if (out[i] != (float)(size * (i % 251) + sum_of_ranks)) {
      fprintf(stderr, "WRONG SUM at %zu of %zu\n", i, n);
      exit(8);
    }
}

/* Prints "bytes microseconds": the median of 9 batches, each closed by a barrier. */
static void bench(float* in, float* out) {
  const size_t sizes[] = {8, 1 << 10, 64 << 10, 1 << 20, 16 << 20, 64 << 20};
  for (int s = 0; s < 6; s++) {
    size_t n = sizes[s] / 4;
    int reps = sizes[s] <= 1024 ? 1000 : sizes[s] <= 65536 ? 200 : sizes[s] <= 1 << 20 ? 20 : 2;
    double batch[9];
    memset(out, 0, sizes[s]);
    for (int b = -1; b < 9; b++) {
      barrier();
      double t0 = now();
      for (int r = 0; r < reps; r++) sum(in, out, n);
      barrier();
      if (b >= 0) batch[b] = (now() - t0) / reps * 1e6;
    }
    verify(out, n);
    qsort(batch, 9, sizeof *batch, by_value);
    if (rank == 0) printf("%zu %.3f\n", sizes[s], batch[4]);
  }
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "hello";
#define IS(m) (!strcmp(mode, m))
  if (IS("late-init") && rank_before_init() == 2) sleep(1000);
  if (IS("no-init") && rank_before_init() == 2) return 0;
  start();
  size_t n = IS("bench") ? 16 << 20 : IS("mismatch") ? 43520 : 1024;
  float *in = malloc(n * 4), *out = malloc(n * 4);
  for (size_t i = 0; i < n; i++) in[i] = (float)(i % 251 + rank);
  if (IS("bench")) bench(in, out);
  if (IS("mismatch")) {
    sum(in, out, rank == 2 ? 2048 : n);
    printf("RETURNED DATA\n");
  }
  sum(in, out, 1024);
  verify(out, 1024);
  if (rank == 0) {
    printf("ready size=%d\n", size);
    fflush(stdout);
  }
  if (IS("skip") && rank == 2) sleep(1000);
  if (IS("crash") && rank == 2) raise(SIGSEGV);
  if (IS("spin") || IS("skip") || IS("crash"))
    for (;;) {
      sum(in, out, 1024);
      usleep(20000);
    }
  stop();
  free(in);
  free(out);
  return 0;
}
