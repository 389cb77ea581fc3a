#include "rendezvous/store/fence.hpp"

namespace xrun {

void take_newer(Entries& known, Entries newer) {
  if (known.empty()) return known.swap(newer);
  known.merge(newer);  // which leaves the keys that both have
  for (auto& [key, value] : newer) known[key] = std::move(value);
}

bool FenceMerger::open(const FenceId& fence) { return open_.try_emplace(fence).second; }

std::optional<Entries> FenceMerger::arrive(const FenceId& fence, Entries entries) {
  Gathering& gathering = open_[fence];
  gathering.entries.merge(entries);
  if (++gathering.arrivals < participants_) return std::nullopt;
  return std::move(open_.extract(fence).mapped().entries);
}

}  // namespace xrun
