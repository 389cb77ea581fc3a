// Settings for a process that passes on a flood of output.
#pragma once

#include <cstddef>

namespace xrun {

inline constexpr size_t size_of_flood = 32 << 10;  // in one piece
inline constexpr int wide_pipe_bytes = 256 << 10;

// Much of the cost is in waking each process on the way, once for each pipeful. Does nothing to
// what is not a pipe.
void widen_pipe(int fd);

// By default each large message would get fresh pages from the kernel, which costs more than
// copying it. Up to 4 MiB then stay resident.
void reuse_large_allocations();

}  // namespace xrun
