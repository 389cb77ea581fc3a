#pragma once

#include <algorithm>
#include <cstddef>

namespace xrun::worker {

// A run of bytes in a buffer. Those made here begin on a multiple of 64, so that no element is
// split and no two writers share a cache line.
struct Span {
  size_t begin = 0;
  size_t end = 0;

  size_t size() const { return end - begin; }
};

inline size_t divide_up(size_t amount, size_t parts) { return (amount + parts - 1) / parts; }

// Piece number `index` of `total` bytes cut every `piece` bytes; empty past the end.
inline Span nth_piece(size_t total, size_t piece, size_t index) {
  return {std::min(total, index * piece), std::min(total, (index + 1) * piece)};
}

// The piece size that cuts `total` bytes into no more than `parts`.
inline size_t even_piece(size_t total, size_t parts) { return divide_up(total, parts * 64) * 64; }

// The largest piece size of which `parts` fit in `room`.
inline size_t largest_piece(size_t room, size_t parts) { return room / parts / 64 * 64; }

}  // namespace xrun::worker
