#include "worker_lib/collectives/tuning.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "worker_lib/core/span.hpp"

namespace xrun::worker {
namespace {

constexpr size_t KiB = 1024;

// On one node two segments for each rank should stay in cache. Between nodes a segment is cut into
// a piece for each, and small pieces waste round trips.
size_t choose_segment(const RankMap& map) {
  if (map.nodes() == 1) return std::max(256 * KiB, map.size() * KiB);
  return std::min(map.nodes() * 512 * KiB, 4096 * KiB);
}

// Sending eagerly saves waits, but every rank or leader then handles all the data in each round.
// Between two that is no more than slices would move, and only the cache sets a limit.
// The limits come from forcing each algorithm at each size, with 2 to 8 ranks on two cores. Sharing
// cores favours fewer waits, so they lie below the sizes at which the algorithms were level.
size_t choose_eager_limit(const RankMap& map) {
  size_t most_local = 1;
  for (int node = 0; node < map.nodes(); ++node) {
    most_local = std::max<size_t>(most_local, map.local_size(node));
  }
  if (map.size() == 2) return 256 * KiB;
  if (map.nodes() == 1) return std::max(32 * KiB / most_local, KiB / 4);
  const size_t on_network = map.nodes() <= 4 ? 128 * KiB : 32 * KiB;
  return std::min(on_network, std::max(256 * KiB / most_local, KiB / 4));
}

}  // namespace

Tuning::Tuning(const RankMap& map, size_t segment_override) {
  const size_t wanted = segment_override != 0 ? segment_override : choose_segment(map);
  // Room for 64 bytes from each rank, in whole pairs of cache lines.
  segment = divide_up(std::max(wanted, size_t{64} * map.size()), 128) * 128;
  eager_limit = std::min(choose_eager_limit(map), segment);
}

size_t segment_override_in(const Environment& environment) {
  constexpr int largest = 64 << 20;
  const std::optional<std::string> text = lookup(environment, "XRUN_OPT_SEGMENT_BYTES");
  const std::optional<int> bytes = text ? parse_int(*text, 1, largest) : 0;
  if (!bytes) fail("XRUN_OPT_SEGMENT_BYTES takes 1 to {}, not {}", largest, quote(*text));
  return *bytes;
}

}  // namespace xrun::worker
