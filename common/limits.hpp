#pragma once

namespace xrun {

inline constexpr int max_hosts = 1'000'000;
inline constexpr int max_ranks = 1'000'000;

}  // namespace xrun
