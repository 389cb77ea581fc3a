#include "worker_lib/transport/interface/shared_slots.hpp"

namespace xrun::worker {

size_t SharedSlots::Layout::total_bytes() const {
  return ranks * (2 * (payload_offset + slot_bytes)) + common_bytes;
}

}  // namespace xrun::worker
