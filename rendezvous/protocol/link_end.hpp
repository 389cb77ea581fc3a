#pragma once

#include <cstdint>

namespace xrun {

// How a link ended, which says how soon the other end knows.
enum class LinkEnd : uint8_t {
  closed,     // by the other end
  silent,     // for the heartbeat timeout, which the other end has counted too
  broken,     // the other end may only now begin to count
  wrong_key,  // in the handshake: the other end means this job, but has another key
};

}  // namespace xrun
