#include "agent/binding/thread_shares.hpp"

#include <algorithm>
#include <map>

namespace xrun {

std::vector<std::optional<int>> share_threads(const std::vector<CpuList>& bound,
                                              const CpuList& allowed, int usable) {
  std::vector<std::optional<int>> shares(bound.size());
  if (bound.size() < 2) return shares;
  const auto unbound = std::ranges::count_if(bound, &CpuList::empty);
  std::map<int, int> bound_to;
  for (const CpuList& cpus : bound) {
    for (const int cpu : cpus) ++bound_to[cpu];
  }
  const size_t in_use = unbound > 0 ? allowed.size() : bound_to.size();
  const double time_per_cpu = std::min(1.0, usable / static_cast<double>(in_use));

  const auto share_of = [&](const CpuList& cpus) -> std::optional<int> {
    constexpr double rounding = 1e-6;
    double share = rounding;
    for (const int cpu : cpus) share += time_per_cpu / static_cast<double>(unbound + bound_to[cpu]);
    if (share >= static_cast<double>(cpus.size())) return std::nullopt;
    return std::max(1, static_cast<int>(share));
  };
  const std::optional<int> unbound_share = unbound > 0 ? share_of(allowed) : std::nullopt;
  for (size_t rank = 0; rank < bound.size(); ++rank) {
    shares[rank] = bound[rank].empty() ? unbound_share : share_of(bound[rank]);
  }
  return shares;
}

}  // namespace xrun
