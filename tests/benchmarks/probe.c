/* One rank program for every launcher: built against libxrun (-DXRUN) or against an MPI.
 * usage: probe hello | spin | mismatch | skip | late-init | no-init | crash
 *        probe bench [VARIANT [BYTES...]], with one of `variants` below */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "handoff.h"

static int rank, size;

static inline float from_bf16(uint16_t bits) {
  const uint32_t wide = (uint32_t)bits << 16;
  float value;
  memcpy(&value, &wide, sizeof value);
  return value;
}
/* Rounds to nearest even. It spares the peers the test for NaN. */
static inline uint16_t to_bf16(float value) {
  uint32_t wide;
  memcpy(&wide, &value, sizeof wide);
  return (uint16_t)((wide + 0x7fff + (wide >> 16 & 1)) >> 16);
}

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
static void sum_bf16(const void* in, void* out, size_t n) {
  check(xrun_allreduce(comm, in, out, n, XRUN_BF16, XRUN_SUM, NULL));
}
static void reduce(const float* in, float* out, size_t n, int root) {
  check(xrun_reduce(comm, in, out, n, XRUN_F32, XRUN_SUM, root, NULL));
}
static void reduce_scatter(const float* in, float* out, size_t n) {
  check(xrun_reduce_scatter(comm, in, out, n, XRUN_F32, XRUN_SUM, NULL));
}
static void broadcast(float* data, size_t n, int root) {
  check(xrun_broadcast(comm, data, data, n, XRUN_F32, root, NULL));
}
static void allgather(const float* in, float* out, size_t n) {
  check(xrun_allgather(comm, in, out, n, XRUN_F32, NULL));
}
static void alltoall(const float* in, float* out, size_t n) {
  check(xrun_alltoall(comm, in, out, n, XRUN_F32, NULL));
}
static void barrier(void) { check(xrun_barrier(comm)); }
static void stop(void) { check(xrun_finalize(comm)); }
#else
#include <mpi.h>
/* MPI has no bf16 sum. The compiler vectorises this one. */
static void add_bf16(void* in, void* inout, int* count, MPI_Datatype* type) {
  const uint16_t* restrict from = in;
  uint16_t* restrict to = inout;
  const int n = *count;
  (void)type;
  for (int i = 0; i < n; i++) to[i] = to_bf16(from_bf16(from[i]) + from_bf16(to[i]));
}
static MPI_Op bf16_op;
static void start(void) {
  MPI_Init(NULL, NULL);
  MPI_Op_create(add_bf16, 1, &bf16_op);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
}
static void sum(const float* in, float* out, size_t n) {
  MPI_Allreduce(in == out ? MPI_IN_PLACE : in, out, (int)n, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}
static void sum_bf16(const void* in, void* out, size_t n) {
  MPI_Allreduce(in, out, (int)n, MPI_UINT16_T, bf16_op, MPI_COMM_WORLD);
}
static void reduce(const float* in, float* out, size_t n, int root) {
  MPI_Reduce(in, out, (int)n, MPI_FLOAT, MPI_SUM, root, MPI_COMM_WORLD);
}
static void reduce_scatter(const float* in, float* out, size_t n) {
  MPI_Reduce_scatter_block(in, out, (int)n, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}
static void broadcast(float* data, size_t n, int root) {
  MPI_Bcast(data, (int)n, MPI_FLOAT, root, MPI_COMM_WORLD);
}
static void allgather(const float* in, float* out, size_t n) {
  MPI_Allgather(in, (int)n, MPI_FLOAT, out, (int)n, MPI_FLOAT, MPI_COMM_WORLD);
}
static void alltoall(const float* in, float* out, size_t n) {
  MPI_Alltoall(in, (int)n, MPI_FLOAT, out, (int)n, MPI_FLOAT, MPI_COMM_WORLD);
}
static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }
static void stop(void) {
  MPI_Op_free(&bf16_op);
  MPI_Finalize();
}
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

static void refuse(const char* why) {
  fprintf(stderr, "probe: %s\n", why);
  exit(2);
}

static void wrong_sum(size_t element, size_t n) {
  fprintf(stderr, "WRONG SUM at %zu of %zu\n", element, n);
  exit(8);
}

static void verify(const float* out, size_t n) {
  const int sum_of_ranks = size * (size - 1) / 2;
  for (size_t i = 0; i < n; i++)
    if (out[i] != (float)(size * (i % 251) + sum_of_ranks)) wrong_sum(i, n);
}

enum { PERIOD = 251, MOST_BATCHES = 9, FEWEST_BATCHES = 3 };
static const double batch_seconds = 0.005, size_seconds = 0.15;

static const char* const variants[] = {"float",          "in-place",  "bf16",
                                       "memcpy",         "reduce",    "broadcast",
                                       "reduce-scatter", "allgather", "alltoall"};
static enum {
  FLOAT,
  IN_PLACE,
  BF16,
  MEMCPY,
  REDUCE,
  BROADCAST,
  REDUCE_SCATTER,
  ALLGATHER,
  ALLTOALL
} variant;
static size_t width;              /* of an element */
static int terms;                 /* in each result */
static int in_blocks, out_blocks; /* of n elements each */
static long all_calls;            /* of the present size */

/* Ranks take turns, as in Intel's MPI benchmarks, so that no root can run ahead of the others. */
static inline int root(void) { return (int)(all_calls % size); }
static inline int gets_result(void) {
  return variant == REDUCE ? rank == root() : variant != BROADCAST || rank != root();
}

static inline void put(void* data, size_t i, float value) {
  if (variant == BF16)
    ((uint16_t*)data)[i] = to_bf16(value);
  else
    ((float*)data)[i] = value;
}
static inline float get(const void* data, size_t i) {
  return variant == BF16 ? from_bf16(((const uint16_t*)data)[i]) : ((const float*)data)[i];
}
static size_t least(size_t a, size_t b) { return a < b ? a : b; }

/* Small enough that every partial sum is exact, in whatever order it is made. */
static float term(int of_rank, int block, size_t i, int batch) {
  return (float)((i + of_rank + (size_t)block * 64 + batch) %
                 (variant == BF16 ? 256 / size : 4096));
}

static void fill(char* data, size_t n, int batch) {
  for (int block = 0; block < in_blocks; block++, data += n * width) {
    for (size_t i = 0; i < least(n, PERIOD); i++) put(data, i, term(rank, block, i, batch));
    for (size_t i = PERIOD; i < n; i += PERIOD)
      memcpy(data + i * width, data, least(n - i, PERIOD) * width);
  }
}

/* Checks all but a block's first and last element, which `call` has checked. */
static void verify_block(const char* out, int block, size_t n, int batch, float growth) {
  const int first_source = variant == MEMCPY ? rank : variant == BROADCAST ? root() : block;
  float expected[PERIOD];
  for (size_t i = 0; i < PERIOD; i++) {
    float total = 0;
    for (int r = first_source; r < first_source + terms; r++)
      total += term(r, in_blocks > 1 ? rank : 0, (i + 1) % PERIOD, batch);
    put(expected, i, total * growth);
  }
  for (size_t i = 1; i + 1 < n; i += PERIOD)
    if (memcmp(out + i * width, expected, least(n - 1 - i, PERIOD) * width) != 0) wrong_sum(i, n);
}

/* Each block's first and last element differ from call to call, so no earlier result can pass. */
static inline void call(void* in, void* out, size_t n) {
  const float stamp = (float)(++all_calls & 7);
  for (size_t first = 0; first < n * in_blocks; first += n) {
    put(in, first, stamp);
    put(in, first + n - 1, stamp);
  }
  switch (variant) {
    case BF16: sum_bf16(in, out, n); break;
    case MEMCPY: memcpy(out, in, n * width); break;
    case REDUCE: reduce(in, out, n, root()); break;
    case BROADCAST: broadcast(rank == root() ? in : out, n, root()); break;
    case REDUCE_SCATTER: reduce_scatter(in, out, n); break;
    case ALLGATHER: allgather(in, out, n); break;
    case ALLTOALL: alltoall(in, out, n); break;
    default: sum(in, out, n);
  }
  for (size_t first = 0; first < n * out_blocks && gets_result(); first += n) {
    if (get(out, first) != stamp * (float)terms) wrong_sum(0, n);
    if (get(out, first + n - 1) != stamp * (float)terms) wrong_sum(n - 1, n);
  }
}

/* Returns the seconds that the calls took, as a mean over the ranks, so that all decide alike. */
static double time_batch(void* in, void* out, size_t n, long calls) {
  static int batch;
  float growth = 1;
  fill(in, n, ++batch);
  if (variant == IN_PLACE) fill(out, n, batch);
  barrier();
  const double began = now();
  for (long c = 0; c < calls; c++) {
    if (variant == IN_PLACE && c > 0) {
      growth *= (float)size;
      if (growth > 1e30f) { /* each sum in place multiplies the data, which must not overflow */
        memcpy(out, in, n * width);
        growth = 1;
      }
    }
    call(variant == IN_PLACE ? out : in, out, n);
  }
  barrier();
  float mine = (float)(now() - began), all;
  for (int block = 0; block < out_blocks && gets_result(); block++)
    verify_block((char*)out + block * n * width, block, n, batch, growth);
  sum(&mine, &all, 1);
  return all / (float)size;
}

/* In nanoseconds, or 0 if it is not measured. */
static double time_handoff(void) {
  static atomic_long* line;
  const char* const path = getenv("PROBE_HANDOFF_FILE");
  if (path == NULL || size != 2) return 0;
  if (line == NULL && (line = open_handoff(path)) == NULL) refuse("cannot map PROBE_HANDOFF_FILE");
  enum { ROUNDS = 50 };
  double each[5];
  for (int i = 0; i < 5; i++) {
    const double began = now();
    pass_line(line, rank, ROUNDS);
    each[i] = (now() - began) / (2 * ROUNDS) * 1e9;
  }
  qsort(each, 5, sizeof *each, by_value);
  return each[2];
}

/* Prints "bytes microseconds calls": the median time of a call over the batches, and all calls. */
static void bench_size(void* in, void* out, size_t bytes) {
  const size_t n = bytes / width / (in_blocks > out_blocks ? in_blocks : out_blocks);
  double each[MOST_BATCHES], spent = 0;
  long calls = 1;
  int batches = 0;
  if (n == 0) refuse("a size has less than an element for each rank");
  all_calls = 0;
  time_batch(in, out, n, 1); /* opens connections and touches the pages */
  double handoff = time_handoff();
  while (batches < FEWEST_BATCHES || (batches < MOST_BATCHES && spent < size_seconds)) {
    const double took = time_batch(in, out, n, calls);
    if (took < batch_seconds) { /* too short to count, as were any that only a delay made longer */
      calls = (long)((double)calls * 1.3 * batch_seconds / took) + 1;
      batches = 0;
      continue;
    }
    each[batches++] = took / (double)calls * 1e6;
    spent += took;
  }
  handoff = (handoff + time_handoff()) / 2;
  if (rank == 0 && handoff > 0) printf("handoff %zu %.0f\n", bytes, handoff);
  qsort(each, batches, sizeof *each, by_value);
  const double median = (each[(batches - 1) / 2] + each[batches / 2]) / 2;
  if (rank == 0) printf("%zu %.4f %ld\n", bytes, median, all_calls);
}

static void bench(int count, char** words) {
  static char* usual[] = {"8", "1024", "65536", "1048576", "16777216", "67108864"};
  while (count > 0 && strcmp(words[0], variants[variant]) != 0)
    if (variant++ == ALLTOALL) refuse("bench has no such variant");
  if (variant == IN_PLACE && (size & (size - 1))) refuse("in-place needs a power of two of ranks");
  if (variant == BF16 && size > 32) refuse("bf16 sums are exact for at most 32 ranks");
  width = variant == BF16 ? 2 : 4;
  const int only_copies = variant == MEMCPY || variant == BROADCAST || variant >= ALLGATHER;
  terms = only_copies ? 1 : size;
  in_blocks = variant == REDUCE_SCATTER || variant == ALLTOALL ? size : 1;
  out_blocks = variant >= ALLGATHER ? size : 1;
  char** sizes = count > 1 ? words + 1 : usual;
  for (int s = 0; s < (count > 1 ? count - 1 : 6); s++) {
    const long bytes = atol(sizes[s]);
    void *in = NULL, *out = NULL;
    if (bytes < 4 || bytes > 1 << 30 || bytes % 4) refuse("a size is a multiple of 4, up to 1 GiB");
    if (posix_memalign(&in, 64, bytes) || posix_memalign(&out, 64, bytes)) refuse("out of memory");
    bench_size(in, out, bytes);
    free(in);
    free(out);
  }
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "hello";
#define IS(m) (!strcmp(mode, m))
  if (IS("late-init") && rank_before_init() == 2) sleep(1000);
  if (IS("no-init") && rank_before_init() == 2) return 0;
  start();
  size_t n = IS("mismatch") ? 43520 : 1024;
  float *in = malloc(n * 4), *out = malloc(n * 4);
  for (size_t i = 0; i < n; i++) in[i] = (float)(i % 251 + rank);
  if (IS("bench")) bench(argc - 2, argv + 2);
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
