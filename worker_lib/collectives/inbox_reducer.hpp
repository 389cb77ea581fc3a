#pragma once

#include <vector>

#include "worker_lib/core/call.hpp"
#include "worker_lib/transport/interface/shared_slots.hpp"

namespace xrun::worker {

// Reduces what the ranks of a node have put in their slots, always in rank order.
class InboxReducer {
 public:
  explicit InboxReducer(const SharedSlots& slots) : slots_(slots), sources_(slots.ranks()) {}

  // Reduces `bytes` at `offset` of all inboxes. `own` stands in for this rank's.
  void reduce(const Call& call, char* out, const char* own, size_t inbox_bytes, size_t offset,
              size_t bytes, double divisor);

 private:
  const SharedSlots& slots_;
  std::vector<const void*> sources_;
};

}  // namespace xrun::worker
