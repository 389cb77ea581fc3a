#pragma once

#include <cstddef>

namespace xrun::worker {

inline constexpr size_t cache_line = 64;

// Fetches lines that this core is about to read and then to write, so that they move only once.
inline void claim_lines(const char* data, size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += cache_line) {
#if defined(__x86_64__)
    asm("prefetchw %0" : : "m"(data[offset]));  // the builtin would need a flag for all callers
#else
    __builtin_prefetch(data + offset, 1);
#endif
  }
}

}  // namespace xrun::worker
