#include "worker_lib/collectives/many_nodes.hpp"

namespace xrun::worker {
namespace {

void finish(const Call& call, char* out, const char* totals, size_t bytes) {
  if (call.divisor == 1) return copy_bytes(out, totals, bytes);
  const void* source = totals;
  call.kernel(out, &source, 1, call.elements_in(bytes), call.divisor);
}

}  // namespace

ManyNodes::ManyNodes(Transport& transport, const Tuning& tuning)
    : map_(transport.map()),
      rank_(transport.rank()),
      node_(map_.node_of(rank_)),
      slots_(transport.slots()),
      inboxes_(slots_),
      runner_(transport.network(), map_, node_),
      tuning_(tuning),
      schedules_(node_, map_.nodes()),
      doubling_(schedules_.allreduce_by_doubling(0)) {
  tuning_.eager_limit = std::min(tuning.eager_limit, Consumer::piece_bytes);
}

void ManyNodes::run(const Call& call) {
  const Kind kind = call.signature.kind;
  const size_t bytes = call.bytes() * (has_blocks(kind) ? map_.size() : 1);
  if (bytes <= tuning_.eager_limit) {
    return bytes == 0 || kind == Kind::allreduce ? eager_allreduce(call)
                                                 : run_as_eager_allreduce(call, bytes);
  }
  switch (kind) {
    case Kind::broadcast: return broadcast(call);
    case Kind::allgatherv:
    case Kind::allgather: return allgather(call);
    case Kind::reduce_scatter: return reduce_scatter(call);
    case Kind::reduce: return allreduce(call);
    default: return slots_.ranks() == 1 ? allreduce_alone(call) : allreduce(call);
  }
}

// An allreduce whose data travels with the signatures.
void ManyNodes::eager_allreduce(const Call& call) {
  const size_t bytes = call.bytes();
  if (slots_.ranks() == 1) {
    run_doubling(call, bytes, call.in, call.out);
    return finish(call, call.out, call.out, bytes);
  }
  if (!is_leader()) copy_bytes(slots_.outbox(bytes), call.in, bytes);
  slots_.step();
  if (is_leader()) {
    char* totals = slots_.outbox(bytes);
    inboxes_.reduce(call, totals, call.in, bytes, 0, bytes, 1);
    run_doubling(call, bytes, totals, totals);
  }
  slots_.step();
  finish(call, call.out, slots_.inbox(0, bytes), bytes);
}

// Bytes added to zeros arrive unchanged, so a small call of any kind can be one allreduce.
void ManyNodes::run_as_eager_allreduce(const Call& call, size_t bytes) {
  const Kind kind = call.signature.kind;
  padded_.assign(bytes, 0);
  Call whole = call;
  whole.signature.count = call.elements_in(bytes);
  if (kind == Kind::reduce) {
    if (call.out == nullptr) whole.out = padded_.data();
    return eager_allreduce(whole);
  }
  if (kind == Kind::reduce_scatter) {
    whole.out = padded_.data();
    eager_allreduce(whole);
    return copy_bytes(call.out, &padded_[call.in_block(rank_).begin], call.bytes());
  }
  if (kind != Kind::broadcast) {
    const Span own = call.out_block(rank_);
    copy_bytes(padded_.data() + own.begin, call.in, own.size());
  } else if (rank_ == call.signature.root) {
    copy_bytes(padded_.data(), call.in, bytes);
  }
  whole.signature.count = bytes;
  whole.element_bytes = 1;
  whole.kernel = portable_kernels().find(XRUN_U8, XRUN_SUM);
  whole.in = padded_.data();
  eager_allreduce(whole);
}

// Every call runs this schedule and only its size varies, so it is built once.
void ManyNodes::run_doubling(const Call& call, size_t bytes, const char* in, char* out) {
  for (Transfer& transfer : doubling_) {
    if (transfer.to != nobody) transfer.sent.end = bytes;
    if (transfer.from != nobody) transfer.received.end = bytes;
  }
  runner_.run(doubling_, call, in, out);
}

void ManyNodes::exchange_signatures(const Call& call) { run_doubling(call, 0, nullptr, nullptr); }

// Four segments are under way at once, one in each stage, so that the other ranks reduce and copy
// while the leader is on the network.
void ManyNodes::run_pipeline(const Call& call, const Pipeline& pipeline) {
  const size_t segments = divide_up(pipeline.bytes, pipeline.piece);
  const auto span = [&](size_t segment) {
    return nth_piece(pipeline.bytes, pipeline.piece, segment);
  };
  const auto stage = [&](size_t segment) {
    return slots_.common() + segment % stages * tuning_.segment;
  };
  for (size_t tick = 0; tick < segments + stages; ++tick) {
    const auto has_reached = [&](size_t lag) { return tick >= lag && tick - lag < segments; };
    if (tick > 0) slots_.step();
    if (tick == 1 && is_leader()) exchange_signatures(call);
    if (has_reached(0) && pipeline.copy_in) pipeline.copy_in(span(tick));
    if (has_reached(1)) pipeline.assemble(span(tick - 1), stage(tick - 1));
    if (has_reached(2) && is_leader()) {
      runner_.run(pipeline.schedule(span(tick - 2)), call, stage(tick - 2), stage(tick - 2));
    }
    if (has_reached(3)) pipeline.copy_out(span(tick - 3), stage(tick - 3));
  }
}

// The same traffic as allreduce(), straight from and to the caller's buffers.
void ManyNodes::allreduce_alone(const Call& call) {
  exchange_signatures(call);
  for (size_t done = 0, size = 0; done < call.bytes(); done += size) {
    size = std::min(tuning_.segment, call.bytes() - done);
    runner_.run(schedules_.allreduce(schedules_.pattern_for(size), size), call, call.in + done,
                call.out + done);
    finish(call, call.out + done, call.out + done, size);
  }
}

// Or a reduce, which differs only between the nodes.
void ManyNodes::allreduce(const Call& call) {
  const size_t slot = tuning_.segment;
  Pipeline pipeline{.bytes = call.bytes(), .piece = slot};
  pipeline.copy_in = [&](Span span) {
    const Span own = share_to_reduce(span.size());
    const char* in = call.in + span.begin;
    copy_bytes(slots_.outbox(slot), in, own.begin);
    copy_bytes(slots_.outbox(slot) + own.end, in + own.end, span.size() - own.end);
  };
  pipeline.assemble = [&](Span span, char* stage) {
    const Span own = share_to_reduce(span.size());
    inboxes_.reduce(call, stage + own.begin, call.in + span.begin + own.begin, slot, own.begin,
                    own.size(), 1);
  };
  pipeline.schedule = [&](Span span) {
    if (call.signature.kind == Kind::allreduce)
      return schedules_.allreduce(schedules_.pattern_for(span.size()), span.size());
    return schedules_.reduce(chain_or_tree(call.bytes()), map_.node_of(call.signature.root),
                             span.size());
  };
  pipeline.copy_out = [&](Span span, const char* stage) {
    if (call.out != nullptr) finish(call, call.out + span.begin, stage, span.size());
  };
  run_pipeline(call, pipeline);
}

void ManyNodes::broadcast(const Call& call) {
  const int root = call.signature.root;
  Pipeline pipeline{.bytes = call.bytes(), .piece = tuning_.segment};
  pipeline.assemble = [&](Span span, char* stage) {
    if (rank_ == root) copy_bytes(stage, call.in + span.begin, span.size());
  };
  pipeline.schedule = [&](Span span) {
    return schedules_.broadcast(chain_or_tree(call.bytes()), map_.node_of(root), span.size());
  };
  pipeline.copy_out = [&](Span span, const char* stage) {
    copy_bytes(call.out + span.begin, stage, span.size());
  };
  run_pipeline(call, pipeline);
}

// Here and in reduce_scatter() a segment holds a piece of every rank's block, sorted by node.
void ManyNodes::allgather(const Call& call) {
  const std::span<const int> ranks = map_.ranks_by_node();
  const size_t total = call.out_block(ranks.size() - 1).end;
  // Each block gives its share of a segment, which rounding can make a byte longer.
  Pipeline pipeline{.bytes = total, .piece = tuning_.segment - ranks.size()};
  const auto piece_of = [&](int rank, Span span) {
    const __uint128_t block = call.out_block(rank).size();
    return Span{static_cast<size_t>(block * span.begin / total),
                static_cast<size_t>(block * span.end / total)};
  };
  const auto starts_in = [&](Span span) {
    std::vector<size_t> starts{0};
    for (const int rank : ranks) starts.push_back(starts.back() + piece_of(rank, span).size());
    return starts;
  };
  pipeline.assemble = [&](Span span, char* stage) {
    const Span own = piece_of(rank_, span);
    copy_bytes(stage + starts_in(span)[own_position()], call.in + own.begin, own.size());
  };
  pipeline.schedule = [&](Span span) {
    const std::vector<size_t> starts = starts_in(span);
    return schedules_.allgather(schedules_.pattern_for(span.size()),
                                [&](int node) { return starts[map_.first_position(node)]; });
  };
  pipeline.copy_out = [&](Span span, const char* stage) {
    for (const int rank : ranks) {
      const Span piece = piece_of(rank, span);
      copy_bytes(call.out + call.out_block(rank).begin + piece.begin, stage, piece.size());
      stage += piece.size();
    }
  };
  run_pipeline(call, pipeline);
}

void ManyNodes::reduce_scatter(const Call& call) {
  const size_t ranks = map_.size();
  const size_t slot = tuning_.segment;
  Pipeline pipeline{.bytes = call.bytes(), .piece = largest_piece(slot, ranks)};
  pipeline.copy_in = [&](Span span) {
    char* outbox = slots_.outbox(slot);
    for (const int rank : map_.ranks_by_node()) {
      copy_bytes(outbox, call.in + rank * call.bytes() + span.begin, span.size());
      outbox += span.size();
    }
  };
  pipeline.assemble = [&](Span span, char* stage) {
    const Span own = share_to_reduce(ranks * span.size());
    inboxes_.reduce(call, stage + own.begin, slots_.inbox(slots_.me(), slot) + own.begin, slot,
                    own.begin, own.size(), 1);
  };
  pipeline.schedule = [&](Span span) {
    return schedules_.reduce_scatter(schedules_.pattern_for(ranks * span.size()),
                                     node_boundaries(span.size()));
  };
  pipeline.copy_out = [&](Span span, const char* stage) {
    finish(call, call.out + span.begin, stage + own_position() * span.size(), span.size());
  };
  run_pipeline(call, pipeline);
}

// A chain sends each byte once from each node, but takes a segment for each node to fill.
Pattern ManyNodes::chain_or_tree(size_t bytes) const {
  const bool fills_chain = bytes / tuning_.segment >= static_cast<size_t>(map_.nodes());
  return fills_chain ? Pattern::ring : Pattern::hypercube;
}

// The leader is busy with the network, so it takes no share unless it is alone.
Span ManyNodes::share_to_reduce(size_t bytes) const {
  if (slots_.ranks() == 1) return {0, bytes};
  if (is_leader()) return {};
  return nth_piece(bytes, even_piece(bytes, slots_.ranks() - 1), slots_.me() - 1);
}

Boundaries ManyNodes::node_boundaries(size_t bytes_per_rank) const {
  return
      [&map = map_, bytes_per_rank](int node) { return map.first_position(node) * bytes_per_rank; };
}

size_t ManyNodes::own_position() const { return map_.first_position(node_) + slots_.me(); }

}  // namespace xrun::worker
