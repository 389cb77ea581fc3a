#include "worker_lib/collectives/inbox_reducer.hpp"

namespace xrun::worker {

void InboxReducer::reduce(const Call& call, char* out, const char* own, size_t inbox_bytes,
                          size_t offset, size_t bytes, double divisor) {
  const int ranks = slots_.ranks();
  const auto reduce_part = [&](Span part) {
    for (int rank = 0; rank < ranks; ++rank) {
      const char* const whole =
          rank == slots_.me() ? own : slots_.inbox(rank, inbox_bytes) + offset;
      sources_[rank] = whole + part.begin;
    }
    call.kernel(out + part.begin, sources_.data(), ranks, call.elements_in(part.size()), divisor);
  };
  constexpr size_t tile = 2048;
  if (ranks != 2 || bytes <= tile) return reduce_part({0, bytes});
  // In a pair this rank alone reads the inbox, and later fills it.
  const char* const theirs = slots_.inbox(1 - slots_.me(), inbox_bytes) + offset;
  for (size_t index = 0; index * tile < bytes; ++index) {
    const Span next = nth_piece(bytes, tile, index + 1);
    claim_lines(theirs + next.begin, next.size());
    reduce_part(nth_piece(bytes, tile, index));
  }
}

}  // namespace xrun::worker
