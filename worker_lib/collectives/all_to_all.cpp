#include "worker_lib/collectives/all_to_all.hpp"

namespace xrun::worker {

void AllToAll::run(const Call& call) {
  if (call.uneven) return exchange(call, compare_counts(call));
  compare_signatures(call);
  exchange(call, call.bytes());
}

// Ranks in different calls would wait for different peers, and never hear from each other.
void AllToAll::compare_signatures(const Call& call) {
  const RankMap& map = transport_.map();
  if (map.nodes() > 1 && map.size() > 2) others_.run({.kernel = call.kernel});
}

size_t AllToAll::compare_counts(const Call& call) {
  struct Lengths {
    size_t block;
    size_t longest;
  };
  const int ranks = transport_.map().size();
  size_t longest = 0;
  for (int rank = 0; rank < ranks; ++rank) longest = std::max(longest, call.in_block(rank).size());
  std::vector<Lengths> told(ranks);
  std::vector<Lengths> heard(ranks);
  for (int rank = 0; rank < ranks; ++rank) told[rank] = {call.in_block(rank).size(), longest};
  compare_signatures(call);
  exchange({.signature = {.count = sizeof(Lengths)},
            .in = reinterpret_cast<const char*>(told.data()),
            .out = reinterpret_cast<char*>(heard.data())},
           sizeof(Lengths));
  for (int rank = 0; rank < ranks; ++rank) {
    const size_t sent = call.elements_in(heard[rank].block);
    const size_t expected = call.elements_in(call.out_block(rank).size());
    if (sent != expected) transport_.report_other_count(rank, sent, expected);
    longest = std::max(longest, heard[rank].longest);
  }
  return longest;
}

// Every rank hears from every other, even with nothing to move, so none misses a mismatch.
void AllToAll::exchange(const Call& call, size_t longest) {
  if (transport_.slots().ranks() > 1) exchange_on_node(call, longest);
  if (transport_.map().nodes() > 1) exchange_between_nodes(call);
  const Span own = call.in_block(transport_.rank());
  copy_bytes(call.out + call.out_block(transport_.rank()).begin, call.in + own.begin, own.size());
}

// An outbox has a place for each of the other ranks.
void AllToAll::exchange_on_node(const Call& call, size_t longest) {
  SharedSlots& slots = transport_.slots();
  const RankMap& map = transport_.map();
  const std::span<const int> ranks = map.ranks_on(map.node_of(transport_.rank()));
  const int me = slots.me();
  const size_t others = ranks.size() - 1;
  const size_t piece = std::min(longest, largest_piece(slots.slot_bytes(), others));
  const auto place = [&](int from, int to) { return (to < from ? to : to - 1) * piece; };
  for (size_t index = 0; index == 0 || index * piece < longest; ++index) {
    for (int peer = 0; peer < slots.ranks(); ++peer) {
      if (peer == me) continue;
      const Span block = call.in_block(ranks[peer]);
      const Span part = nth_piece(block.size(), piece, index);
      copy_bytes(slots.outbox(others * piece) + place(me, peer), call.in + block.begin + part.begin,
                 part.size());
    }
    slots.step();
    for (int peer = 0; peer < slots.ranks(); ++peer) {
      if (peer == me) continue;
      const Span block = call.out_block(ranks[peer]);
      const Span part = nth_piece(block.size(), piece, index);
      copy_bytes(call.out + block.begin + part.begin,
                 slots.inbox(peer, others * piece) + place(peer, me), part.size());
    }
  }
}

// In round n each rank sends to the one n places ahead, so no rank gets two blocks at once.
void AllToAll::exchange_between_nodes(const Call& call) {
  const RankMap& map = transport_.map();
  const int me = transport_.rank();
  const auto is_remote = [&](int rank) { return map.node_of(rank) != map.node_of(me); };
  for (int round = 1; round < map.size(); ++round) {
    const int to = (me + round) % map.size();
    const int from = (me + map.size() - round) % map.size();
    const Span sent = is_remote(to) ? call.in_block(to) : Span{};
    const Span received = is_remote(from) ? call.out_block(from) : Span{};
    transport_.network().send_receive_in_slices(
        {is_remote(to) ? to : nobody, call.in + sent.begin, sent.size()},
        {is_remote(from) ? from : nobody, call.out + received.begin, received.size()});
  }
}

}  // namespace xrun::worker
