#include "worker_lib/collectives/two_nodes.hpp"

#include "worker_lib/collectives/piece_reducer.hpp"

namespace xrun::worker {

void TwoNodes::run(const Call& call) {
  const size_t bytes = call.bytes();
  const bool is_root = call.signature.root == me_;
  switch (call.signature.kind) {
    case Kind::allgatherv:
    case Kind::allgather: return allgather(call);
    case Kind::broadcast:
      network_.send_receive_in_slices({peer_, call.in, is_root ? bytes : 0},
                                      {peer_, call.out, is_root ? 0 : bytes});
      if (is_root) copy_bytes(call.out, call.in, bytes);
      return;
    case Kind::reduce:
      return swap_and_reduce(call, {call.in, is_root ? 0 : bytes}, call.in,
                             {call.out, is_root ? bytes : 0});
    case Kind::reduce_scatter: return reduce_scatter(call);
    default:
      if (bytes > std::min(tuning_.eager_limit, Consumer::piece_bytes))
        return allreduce_in_halves(call);
      return swap_and_reduce(call, {call.in, bytes}, call.in, {call.out, bytes});
  }
}

void TwoNodes::allreduce_in_halves(const Call& call) {
  for (size_t done = 0, size = 0; done < call.bytes(); done += size) {
    size = std::min(tuning_.segment, call.bytes() - done);
    const Span own = nth_piece(size, even_piece(size, 2), me_);
    const Span theirs = nth_piece(size, even_piece(size, 2), peer_);
    const char* const in = call.in + done;
    char* const out = call.out + done;
    swap_and_reduce(call, {in + theirs.begin, theirs.size()}, in + own.begin,
                    {out + own.begin, own.size()});
    network_.send_receive({peer_, out + own.begin, own.size()},
                          {peer_, out + theirs.begin, theirs.size()});
  }
}

void TwoNodes::reduce_scatter(const Call& call) {
  const char* const sent = call.in + call.in_block(peer_).begin;
  const char* const own = call.in + call.in_block(me_).begin;
  // A rank may work in place, and only a message of one piece may be overwritten by the result.
  constexpr size_t piece = Consumer::piece_bytes;
  for (size_t index = 0; index == 0 || index * piece < call.bytes(); ++index) {
    const Span part = nth_piece(call.bytes(), piece, index);
    swap_and_reduce(call, {sent + part.begin, part.size()}, own + part.begin,
                    {call.out + part.begin, part.size()});
  }
}

void TwoNodes::allgather(const Call& call) {
  const Span own = call.out_block(me_);
  const Span theirs = call.out_block(peer_);
  // First, since `in` may be the first block of `out`.
  copy_bytes(call.out + own.begin, call.in, own.size());
  network_.send_receive_in_slices({peer_, call.out + own.begin, own.size()},
                                  {peer_, call.out + theirs.begin, theirs.size()});
}

void TwoNodes::swap_and_reduce(const Call& call, std::string_view sent, const char* own,
                               std::span<char> totals) {
  PieceReducer reducer(call, own, totals.data(), me_ < peer_, call.divisor);
  network_.send_receive_in_slices({peer_, sent.data(), sent.size()},
                                  {peer_, totals.data(), totals.size(), &reducer});
}

}  // namespace xrun::worker
