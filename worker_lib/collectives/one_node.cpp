#include "worker_lib/collectives/one_node.hpp"

#include "worker_lib/core/span.hpp"

namespace xrun::worker {

void OneNode::run(const Call& call) {
  if (call.bytes() == 0) return slots_.step();
  switch (call.signature.kind) {
    case Kind::broadcast: return broadcast(call);
    case Kind::allgatherv:
    case Kind::allgather: return allgather(call);
    case Kind::reduce_scatter: return reduce_scatter(call);
    case Kind::reduce:
      return slots_.ranks() == 2 || call.bytes() <= tuning_.eager_limit ? reduce_on_root(call)
                                                                        : allreduce_in_slices(call);
    default:
      return call.bytes() <= tuning_.eager_limit ? eager_allreduce(call)
                                                 : allreduce_in_slices(call);
  }
}

// Every rank reduces everything, in the same order.
void OneNode::eager_allreduce(const Call& call) {
  const size_t bytes = call.bytes();
  std::memcpy(slots_.outbox(bytes), call.in, bytes);
  slots_.step();
  inboxes_.reduce(call, call.out, call.in, bytes, 0, bytes, call.divisor);
}

// Each rank reduces one slice of each segment. An outbox has a place for every rank: the others'
// carry our input for their slices, and our own carries our result from the step before. So the
// scatter of one segment and the gather of the last share a wait. In a reduce, only the root
// gathers.
void OneNode::allreduce_in_slices(const Call& call) {
  const size_t ranks = slots_.ranks();
  const size_t me = slots_.me();
  const size_t slot = tuning_.segment;
  const size_t piece = std::min(largest_piece(slot, ranks), even_piece(call.bytes(), ranks));
  const size_t segments = divide_up(call.bytes(), piece * ranks);
  const auto slice = [&](size_t segment, size_t rank) {
    return nth_piece(call.bytes(), piece, segment * ranks + rank);
  };

  for (size_t segment = 0; segment <= segments; ++segment) {
    for (size_t rank = 0; rank < ranks; ++rank) {
      const Span theirs = slice(segment, rank);
      if (rank == me) continue;
      copy_bytes(slots_.outbox(slot) + rank * piece, call.in + theirs.begin, theirs.size());
    }
    slots_.step();

    const Span own = slice(segment, me);
    char* const shared = slots_.outbox(slot) + me * piece;
    char* const totals = call.out != nullptr ? call.out + own.begin : shared;
    inboxes_.reduce(call, totals, call.in + own.begin, slot, me * piece, own.size(), call.divisor);
    if (call.signature.kind == Kind::allreduce) copy_bytes(shared, totals, own.size());
    for (size_t rank = 0; rank < ranks && segment > 0 && call.out != nullptr; ++rank) {
      const Span theirs = slice(segment - 1, rank);
      if (rank == me) continue;
      copy_bytes(call.out + theirs.begin, slots_.inbox(rank, slot) + rank * piece, theirs.size());
    }
  }
}

// Where ranks either write or read, several pieces let them do so at the same time.
size_t OneNode::one_way_piece(const Call& call) const {
  constexpr size_t smallest = 16 << 10;
  return std::min(tuning_.segment, std::max(smallest, even_piece(call.bytes(), 2)));
}

void OneNode::reduce_on_root(const Call& call) {
  const bool is_root = slots_.me() == call.signature.root;
  for (size_t done = 0, size = 0; done < call.bytes(); done += size) {
    size = std::min(one_way_piece(call), call.bytes() - done);
    if (!is_root) copy_bytes(slots_.outbox(size), call.in + done, size);
    slots_.step();
    if (is_root)
      inboxes_.reduce(call, call.out + done, call.in + done, size, 0, size, call.divisor);
  }
}

void OneNode::broadcast(const Call& call) {
  const int root = call.signature.root;
  const bool is_root = slots_.me() == root;
  for (size_t done = 0, size = 0; done < call.bytes(); done += size) {
    size = std::min(one_way_piece(call), call.bytes() - done);
    if (is_root) copy_bytes(slots_.outbox(size), call.in + done, size);
    slots_.step();
    copy_bytes(call.out + done, is_root ? call.in + done : slots_.inbox(root, size), size);
  }
}

void OneNode::allgather(const Call& call) {
  size_t longest = 0;
  for (int rank = 0; rank < slots_.ranks(); ++rank)
    longest = std::max(longest, call.out_block(rank).size());
  const size_t piece = std::min(tuning_.segment, longest);
  for (size_t index = 0; index * piece < longest; ++index) {
    const Span own = nth_piece(call.out_block(slots_.me()).size(), piece, index);
    copy_bytes(slots_.outbox(piece), call.in + own.begin, own.size());
    slots_.step();
    // First, since `in` may be the first block of `out`.
    copy_bytes(call.out + call.out_block(slots_.me()).begin + own.begin, call.in + own.begin,
               own.size());
    for (int rank = 0; rank < slots_.ranks(); ++rank) {
      if (rank == slots_.me()) continue;
      const Span block = call.out_block(rank);
      const Span theirs = nth_piece(block.size(), piece, index);
      copy_bytes(call.out + block.begin + theirs.begin, slots_.inbox(rank, piece), theirs.size());
    }
  }
}

void OneNode::reduce_scatter(const Call& call) {
  const size_t ranks = slots_.ranks();
  const size_t me = slots_.me();
  const size_t slot = tuning_.segment;
  for (size_t done = 0, size = 0; done < call.bytes(); done += size) {
    size = std::min(largest_piece(slot, ranks), call.bytes() - done);
    const auto input_for = [&](size_t rank) { return call.in + rank * call.bytes() + done; };
    for (size_t rank = 0; rank < ranks; ++rank) {
      if (rank != me) copy_bytes(slots_.outbox(slot) + rank * size, input_for(rank), size);
    }
    slots_.step();
    inboxes_.reduce(call, call.out + done, input_for(me), slot, me * size, size, call.divisor);
  }
}

}  // namespace xrun::worker
