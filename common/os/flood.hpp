// Settings for a process that passes on a flood of output.
#pragma once

#include <fcntl.h>
#include <malloc.h>

namespace xrun {

inline constexpr size_t size_of_flood = 32 << 10;  // in one piece
inline constexpr int wide_pipe_bytes = 256 << 10;

// Much of the cost is in waking each process on the way, once for each pipeful. Does nothing to
// what is not a pipe.
inline void widen_pipe(int fd) {
  if (fcntl(fd, F_GETPIPE_SZ) < wide_pipe_bytes) fcntl(fd, F_SETPIPE_SZ, wide_pipe_bytes);
}

// By default each large message would get fresh pages from the kernel, which costs more than
// copying it. Up to 4 MiB then stay resident.
inline void reuse_large_allocations() {
#ifdef M_TRIM_THRESHOLD
  [[maybe_unused]] static const bool done =
      mallopt(M_MMAP_THRESHOLD, 1 << 20) != 0 && mallopt(M_TRIM_THRESHOLD, 4 << 20) != 0;
#endif
}

}  // namespace xrun
