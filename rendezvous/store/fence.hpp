#pragma once

#include "rendezvous/protocol/store_messages.hpp"

namespace xrun {

// Adds a fence's entries to those of earlier ones, at a cost that does not grow with those.
void take_newer(Entries& known, Entries newer);

// Gathers what one node of the tree owes its parent for each fence.
class FenceMerger {
 public:
  // Participants are the node's own ranks and its children.
  explicit FenceMerger(int participants) : participants_(participants) {}

  // True the first time that a fence is heard of.
  bool open(const FenceId& fence);
  // Everybody's entries, once the last participant has arrived.
  std::optional<Entries> arrive(const FenceId& fence, Entries entries);

 private:
  struct Gathering {
    int arrivals = 0;
    Entries entries;
  };

  int participants_;
  std::map<FenceId, Gathering> open_;
};

}  // namespace xrun
