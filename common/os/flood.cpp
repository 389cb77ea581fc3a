#include "common/os/flood.hpp"

#include <fcntl.h>
#include <malloc.h>

namespace xrun {

void widen_pipe(int fd) {
  if (fcntl(fd, F_GETPIPE_SZ) < wide_pipe_bytes) fcntl(fd, F_SETPIPE_SZ, wide_pipe_bytes);
}

void reuse_large_allocations() {
#ifdef M_TRIM_THRESHOLD
  [[maybe_unused]] static const bool done =
      mallopt(M_MMAP_THRESHOLD, 1 << 20) != 0 && mallopt(M_TRIM_THRESHOLD, 4 << 20) != 0;
#endif
}

}  // namespace xrun
