#pragma once

#include "common/os/environment.hpp"
#include "common/rank_map.hpp"

namespace xrun::worker {

// Sizes and switch points, in bytes. They depend only on what is equal on every rank, so all ranks
// choose the same algorithm.
struct Tuning {
  // `segment_override` is 0, or a small size with which tests reach the pipelined paths.
  Tuning(const RankMap& map, size_t segment_override);

  // What moves through the pipeline at once.
  size_t segment;
  // The most that is sent eagerly, with the opening exchange of signatures.
  size_t eager_limit;
};

// From XRUN_OPT_SEGMENT_BYTES. Throws an Error for a bad value.
size_t segment_override_in(const Environment& environment);

}  // namespace xrun::worker
