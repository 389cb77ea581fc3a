/* Linked with --wrap for each of them, it spoils calls of more than one element as $FAULT says. */
#include <stdlib.h>
#include <string.h>
#include <xrun/xrun.h>

__typeof__(xrun_allreduce) __real_xrun_allreduce;
__typeof__(xrun_alltoall) __real_xrun_alltoall;

static int is_fault(const char* name, size_t count) {
  return count > 1 && !strcmp(getenv("FAULT"), name);
}

static int is_skipped(size_t count) {
  static int calls;
  return is_fault("skip-one-call", count) && ++calls == 5;
}

static xrun_status spoiled(xrun_status status, char* out, size_t count, xrun_dtype dtype) {
  const size_t width = dtype == XRUN_BF16 ? 2 : 4;
  if (is_fault("flip-one-bit", count)) out[(count - 2) * width + 1] ^= 1;
  return status;
}

xrun_status __wrap_xrun_allreduce(xrun_comm* comm, const void* in, void* out, size_t count,
                                  xrun_dtype dtype, xrun_op op, void* stream) {
  if (is_skipped(count)) return XRUN_OK;
  return spoiled(__real_xrun_allreduce(comm, in, out, count, dtype, op, stream), out, count, dtype);
}

xrun_status __wrap_xrun_alltoall(xrun_comm* comm, const void* in, void* out, size_t count,
                                 xrun_dtype dtype, void* stream) {
  if (is_skipped(count)) return XRUN_OK;
  return spoiled(__real_xrun_alltoall(comm, in, out, count, dtype, stream), out, count, dtype);
}
