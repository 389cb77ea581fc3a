#include "rendezvous/fence.hpp"

namespace xrun {

bool FenceMerger::open(const FenceId& fence) { return open_.try_emplace(fence).second; }

std::optional<Entries> FenceMerger::arrive(const FenceId& fence, Entries entries) {
  Gathering& gathering = open_[fence];
  gathering.entries.merge(entries);
  if (++gathering.arrivals < participants_) return std::nullopt;
  return std::move(open_.extract(fence).mapped().entries);
}

}  // namespace xrun
