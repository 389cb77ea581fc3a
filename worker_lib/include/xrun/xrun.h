/* libxrun: collectives for programs started by xrun. The manual is docs/library.md. */
#ifndef XRUN_XRUN_H
#define XRUN_XRUN_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define XRUN_API __attribute__((visibility("default")))

/* After any error but XRUN_ERROR_ARGUMENT, every later call fails too, on all communicators that
 * come from the same xrun_init. */
typedef enum xrun_status {
  XRUN_OK = 0,
  XRUN_ERROR_ARGUMENT = 1,  /* the call was refused and had no effect */
  XRUN_ERROR_SYSTEM = 2,    /* the launcher, the network or the operating system failed */
  XRUN_ERROR_MISMATCH = 3,  /* ranks made different calls */
  XRUN_ERROR_PEER_LEFT = 4, /* a rank ended while it was needed */
  XRUN_ERROR_TIMEOUT = 5,
  XRUN_ERROR_ABORTED = 6,    /* by xrun_abort, or by the interruption of another rank */
  XRUN_ERROR_INTERRUPTED = 7 /* by the check given to xrun_set_interrupt_check */
} xrun_status;

typedef enum xrun_dtype {
  XRUN_F16 = 0,
  XRUN_BF16 = 1,
  XRUN_F32 = 2,
  XRUN_F64 = 3,
  XRUN_I32 = 4,
  XRUN_I64 = 5,
  XRUN_U8 = 6,
  XRUN_I8 = 7
} xrun_dtype;

typedef enum xrun_op {
  XRUN_SUM = 0,
  XRUN_AVG = 1,
  XRUN_PROD = 2,
  XRUN_MIN = 3,
  XRUN_MAX = 4
} xrun_op;

/* Begin with XRUN_OPTIONS_INIT. A field that is 0 takes its default. */
typedef struct xrun_options {
  size_t size;
  double stall_timeout_seconds; /* default: xrun's --stall-timeout */
  /* Meets at that xrun-rendezvous; see xrun/rendezvous.h. */
  const struct xrun_rendezvous_options* rendezvous;
} xrun_options;

/* clang-format off */
#define XRUN_OPTIONS_INIT {sizeof(xrun_options), 0, NULL}
/* clang-format on */

/* Serves one thread at a time. Several may be alive, made in the same order on every rank. */
typedef struct xrun_comm xrun_comm;

/* Waits for all ranks. Without a launcher the process is a world of one. */
XRUN_API xrun_status xrun_init(const xrun_options* options_or_null, xrun_comm** comm);
/* Frees the communicator, even a failed one. It waits for queued GPU work and for requests, and
 * gives an error of theirs that no call has given yet. Receives that are still open are cancelled.
 * Ranks need not call it at the same time, and a parent may go before its parts. */
XRUN_API xrun_status xrun_finalize(xrun_comm* comm);
/* Fails every rank's calls on this communicator. Any thread may call it. */
XRUN_API xrun_status xrun_abort(xrun_comm* comm, const char* reason);
/* Waits for the stream's work, or gives the communicator's error. Calls on host memory are complete
 * when they return. Call this before trusting a result: after a failure, a stream synchronise
 * returns as if all were well. */
XRUN_API xrun_status xrun_wait(xrun_comm* comm, void* cuda_stream_or_null);
/* Replaces stall_timeout_seconds for this communicator alone, and 0 brings that back. Any thread
 * may call it. */
XRUN_API xrun_status xrun_set_stall_timeout(xrun_comm* comm, double seconds);

/* These give -1 for a null communicator. */
XRUN_API int xrun_rank(const xrun_comm* comm);
XRUN_API int xrun_size(const xrun_comm* comm);
XRUN_API int xrun_local_rank(const xrun_comm* comm);
XRUN_API int xrun_local_size(const xrun_comm* comm);
XRUN_API int xrun_node_rank(const xrun_comm* comm);
XRUN_API int xrun_num_nodes(const xrun_comm* comm);
/* The rank's CUDA ordinal, or -1 if it has no GPU. */
XRUN_API int xrun_gpu(const xrun_comm* comm);

/* Every rank makes the same calls in the same order. `in == out` works in place. Buffers are all in
 * host memory, or all in device or managed memory; then the work is queued on the stream, and null
 * is CUDA's default stream. */

XRUN_API xrun_status xrun_barrier(xrun_comm* comm);

/* All ranks get identical bits. */
XRUN_API xrun_status xrun_allreduce(xrun_comm* comm, const void* in, void* out, size_t count,
                                    xrun_dtype dtype, xrun_op op, void* cuda_stream_or_null);

/* `in` is read only on the root. */
XRUN_API xrun_status xrun_broadcast(xrun_comm* comm, const void* in, void* out, size_t count,
                                    xrun_dtype dtype, int root, void* cuda_stream_or_null);

/* `out` has a block of `count` for each rank. `in` may be the rank's own block of it. */
XRUN_API xrun_status xrun_allgather(xrun_comm* comm, const void* in, void* out, size_t count,
                                    xrun_dtype dtype, void* cuda_stream_or_null);

/* `in` has a block of `count` for each rank. `out` may be the rank's own block of it. */
XRUN_API xrun_status xrun_reduce_scatter(xrun_comm* comm, const void* in, void* out, size_t count,
                                         xrun_dtype dtype, xrun_op op, void* cuda_stream_or_null);

/* Only the root gets the result. `out` is not used elsewhere. */
XRUN_API xrun_status xrun_reduce(xrun_comm* comm, const void* in, void* out, size_t count,
                                 xrun_dtype dtype, xrun_op op, int root, void* cuda_stream_or_null);

/* Rank r gives counts[r] elements, and `out` has the blocks one after another. All ranks pass the
 * same counts. `in` may be the rank's own block of `out`. */
XRUN_API xrun_status xrun_allgatherv(xrun_comm* comm, const void* in, void* out,
                                     const size_t* counts, xrun_dtype dtype,
                                     void* cuda_stream_or_null);

/* Both have a block of `count` for each rank. Block r of `in` goes to rank r, and block r of `out`
 * comes from it. They must not overlap. */
XRUN_API xrun_status xrun_alltoall(xrun_comm* comm, const void* in, void* out, size_t count,
                                   xrun_dtype dtype, void* cuda_stream_or_null);

/* The same, with a count for each block. The blocks follow each other without gaps. If both
 * buffers are null and the stream is not, the call counts as one on the GPU. */
XRUN_API xrun_status xrun_alltoallv(xrun_comm* comm, const void* in, const size_t* in_counts,
                                    void* out, const size_t* out_counts, xrun_dtype dtype,
                                    void* cuda_stream_or_null);

/* Messages between two ranks. A receive takes the oldest message from that rank with its tag, which
 * is 0 or more. Count and type must be the sender's. A send may wait until its receive is made. */

XRUN_API xrun_status xrun_send(xrun_comm* comm, const void* in, size_t count, xrun_dtype dtype,
                               int destination, int tag, void* cuda_stream_or_null);
XRUN_API xrun_status xrun_recv(xrun_comm* comm, void* out, size_t count, xrun_dtype dtype,
                               int source, int tag, void* cuda_stream_or_null);
/* From whichever rank sends first. For host memory only. */
XRUN_API xrun_status xrun_recv_any(xrun_comm* comm, void* out, size_t count, xrun_dtype dtype,
                                   int* source_or_null, int tag);

#define XRUN_NO_COLOR (-1)

/* Every rank calls it. Those with the same color, 0 or more, get a communicator in which they are
 * ordered by key and then by rank. A rank with XRUN_NO_COLOR gets null. */
XRUN_API xrun_status xrun_split(xrun_comm* comm, int color, int key, xrun_comm** part);
/* A communicator of these ranks, in this order. Only they call it, and it waits for nobody. */
XRUN_API xrun_status xrun_subset(xrun_comm* comm, const int* ranks, int count, xrun_comm** part);

/* The calls between these two only take note of their arguments. xrun_group_end then makes them as
 * one: ranks compare them once, and small ones travel together. No call of a group may use what
 * another writes, and its buffers are all in host memory or all on the GPU. Groups may be nested;
 * the outermost counts. */
XRUN_API xrun_status xrun_group_start(xrun_comm* comm);
XRUN_API xrun_status xrun_group_end(xrun_comm* comm);
/* Ends the innermost group, and forgets its calls. */
XRUN_API xrun_status xrun_group_cancel(xrun_comm* comm);

/* A call that goes on in the background. Its buffers belong to it until it is done. Collectives run
 * in the order in which they were called, blocking or not. Messages wait for no collective. Any
 * thread may use a request, also after xrun_finalize. */
typedef struct xrun_request xrun_request;

/* Waits until the blocking call would have returned, gives its status, and frees the request. */
XRUN_API xrun_status xrun_request_wait(xrun_request* request);
/* Sets `done` to whether xrun_request_wait would return at once. It frees nothing. */
XRUN_API xrun_status xrun_request_test(xrun_request* request, int* done);
/* Calls xrun_abort on its communicator, if that is not finalized. It frees nothing. */
XRUN_API xrun_status xrun_request_abort(xrun_request* request, const char* reason);

/* The asynchronous forms. Arrays of counts are copied. Within a group, use the blocking forms, and
 * end the outermost group with xrun_igroup_end. */
XRUN_API xrun_status xrun_igroup_end(xrun_comm* comm, xrun_request** request);
XRUN_API xrun_status xrun_ibarrier(xrun_comm* comm, xrun_request** request);
XRUN_API xrun_status xrun_iallreduce(xrun_comm* comm, const void* in, void* out, size_t count,
                                     xrun_dtype dtype, xrun_op op, void* cuda_stream_or_null,
                                     xrun_request** request);
XRUN_API xrun_status xrun_ibroadcast(xrun_comm* comm, const void* in, void* out, size_t count,
                                     xrun_dtype dtype, int root, void* cuda_stream_or_null,
                                     xrun_request** request);
XRUN_API xrun_status xrun_iallgather(xrun_comm* comm, const void* in, void* out, size_t count,
                                     xrun_dtype dtype, void* cuda_stream_or_null,
                                     xrun_request** request);
XRUN_API xrun_status xrun_ireduce_scatter(xrun_comm* comm, const void* in, void* out, size_t count,
                                          xrun_dtype dtype, xrun_op op, void* cuda_stream_or_null,
                                          xrun_request** request);
XRUN_API xrun_status xrun_ireduce(xrun_comm* comm, const void* in, void* out, size_t count,
                                  xrun_dtype dtype, xrun_op op, int root, void* cuda_stream_or_null,
                                  xrun_request** request);
XRUN_API xrun_status xrun_iallgatherv(xrun_comm* comm, const void* in, void* out,
                                      const size_t* counts, xrun_dtype dtype,
                                      void* cuda_stream_or_null, xrun_request** request);
XRUN_API xrun_status xrun_ialltoall(xrun_comm* comm, const void* in, void* out, size_t count,
                                    xrun_dtype dtype, void* cuda_stream_or_null,
                                    xrun_request** request);
XRUN_API xrun_status xrun_ialltoallv(xrun_comm* comm, const void* in, const size_t* in_counts,
                                     void* out, const size_t* out_counts, xrun_dtype dtype,
                                     void* cuda_stream_or_null, xrun_request** request);
XRUN_API xrun_status xrun_isend(xrun_comm* comm, const void* in, size_t count, xrun_dtype dtype,
                                int destination, int tag, void* cuda_stream_or_null,
                                xrun_request** request);
XRUN_API xrun_status xrun_irecv(xrun_comm* comm, void* out, size_t count, xrun_dtype dtype,
                                int source, int tag, void* cuda_stream_or_null,
                                xrun_request** request);
XRUN_API xrun_status xrun_irecv_any(xrun_comm* comm, void* out, size_t count, xrun_dtype dtype,
                                    int* source_or_null, int tag, xrun_request** request);

typedef enum xrun_route {
  XRUN_ROUTE_NONE = 0, /* a world of one needs none */
  XRUN_ROUTE_NCCL = 1,
  XRUN_ROUTE_STAGED = 2 /* through host memory */
} xrun_route;

typedef enum xrun_peer_access {
  XRUN_PEER_SAME_GPU = 0,
  XRUN_PEER_ACCESS = 1,
  XRUN_PEER_NO_ACCESS = 2,
  XRUN_PEER_HIDDEN = 3, /* binding keeps that GPU out of sight */
  XRUN_PEER_OTHER_NODE = 4
} xrun_peer_access;

/* Begin with XRUN_GPU_INFO_INIT. */
typedef struct xrun_gpu_info {
  size_t size;
  xrun_route route;             /* the same on every rank */
  xrun_peer_access peer_access; /* from the caller's GPU to this one */
  char uuid[48];                /* "GPU-..." */
  char bus_id[16];              /* "0000:3b:00.0" */
} xrun_gpu_info;

/* clang-format off */
#define XRUN_GPU_INFO_INIT {sizeof(xrun_gpu_info), XRUN_ROUTE_NONE, XRUN_PEER_SAME_GPU, "", ""}
/* clang-format on */

/* Chooses and starts the GPU route now, which the first call on GPU memory otherwise does. Every
 * rank calls it. The two below need it done. */
XRUN_API xrun_status xrun_gpu_start(xrun_comm* comm);
XRUN_API xrun_status xrun_gpu_describe(xrun_comm* comm, int rank, xrun_gpu_info* info);
/* What `xrun -v` prints: the route, each rank's GPU, and each pair's peer access. The text lives as
 * long as the communicator. */
XRUN_API xrun_status xrun_gpu_report(xrun_comm* comm, const char** text);

/* Lets a host language interrupt libxrun's waits, as for Ctrl-C. `check` is called about every
 * 50 ms on a thread that sleeps in a call, and never on a thread of libxrun's own. If it returns
 * nonzero, the call gives XRUN_ERROR_INTERRUPTED, and ranks that wait for this one get
 * XRUN_ERROR_ABORTED. It holds for the whole process; null removes it. Of libxrun, `check` may use
 * only the calls that any thread may make. */
XRUN_API void xrun_set_interrupt_check(int (*check)(void));

/* Why this thread's last failed call failed. Valid until its next one fails. */
XRUN_API const char* xrun_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
