// Bounds on what describes an allocation, beside max_hosts and max_ranks.
#pragma once

#include <cstddef>

#include "common/limits.hpp"

namespace xrun {

inline constexpr size_t max_file_mebibytes = 64;
inline constexpr size_t max_line_length = size_t{1} << 20;
inline constexpr size_t max_name_length = 253;  // that of DNS
inline constexpr int max_slots_per_host = max_ranks;
// Low enough that any sum of an allocation's slots fits an int.
inline constexpr int max_total_slots = 1'000'000'000;
// Repeats count, so that a short file of large ranges cannot take minutes.
inline constexpr int max_host_mentions = 4 * max_hosts;

}  // namespace xrun
