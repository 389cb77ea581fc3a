#pragma once

#include "rendezvous/protocol/immediate_store_messages.hpp"

namespace xrun {

// For the key "k", from one of three ranks.
inline StoreRequest request_of(int rank, StoreRequest::Operation operation, uint64_t sequence = 1) {
  return {.operation = operation,
          .key = "k",
          .amount = 5,
          .caller = {.rank = rank},
          .ranks = 3,
          .sequence = sequence};
}

}  // namespace xrun
