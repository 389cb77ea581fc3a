#include "worker_lib/collectives/inbox_reducer.hpp"

namespace xrun::worker {

void InboxReducer::reduce(const Call& call, char* out, const char* own, size_t inbox_bytes,
                          size_t offset, size_t bytes, double divisor) {
  const int ranks = slots_.ranks();
  for (int rank = 0; rank < ranks; ++rank) {
    sources_[rank] = rank == slots_.me() ? own : slots_.inbox(rank, inbox_bytes) + offset;
  }
  call.kernel(out, sources_.data(), ranks, call.elements_in(bytes), divisor);
}

}  // namespace xrun::worker
