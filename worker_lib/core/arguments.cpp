#include "worker_lib/core/arguments.hpp"

#include <optional>

#include "worker_lib/core/digest.hpp"

namespace xrun::worker {
namespace {

size_t bytes_for(size_t count, size_t bytes_each, size_t bytes_before = 0) {
  ptrdiff_t total = 0;
  if (__builtin_mul_overflow(count, bytes_each, &total) ||
      __builtin_add_overflow(total, bytes_before, &total)) {
    refuse("a count of {} is more than memory can hold", count);
  }
  return total;
}

std::vector<size_t> offsets_of(const size_t* counts, int ranks, size_t element_bytes) {
  if (counts == nullptr) refuse("the counts are null");
  std::vector<size_t> offsets{0};
  for (int rank = 0; rank < ranks; ++rank)
    offsets.push_back(bytes_for(counts[rank], element_bytes, offsets.back()));
  return offsets;
}

// Gives the distance from `out` to `in` if they overlap.
[[gnu::always_inline]] inline std::optional<ptrdiff_t> check_buffers(const Call& call,
                                                                     size_t in_bytes,
                                                                     size_t out_bytes) {
  if (in_bytes > 0 && call.in == nullptr) refuse("in is null");
  if (out_bytes > 0 && call.out == nullptr) refuse("out is null");
  const uintptr_t distance =
      reinterpret_cast<uintptr_t>(call.in) - reinterpret_cast<uintptr_t>(call.out);
  if (in_bytes == 0 || out_bytes == 0 || (distance >= out_bytes && -distance >= in_bytes))
    return std::nullopt;
  if (is_alltoall(call.signature.kind))
    refuse("in and out overlap; an alltoall does not work in place");
  return static_cast<ptrdiff_t>(distance);
}

// Any other overlap would be overwritten before it is read.
[[noreturn]] void refuse_overlap() { refuse("in and out overlap without being the same"); }

void complete_even(Call& call, int rank, int ranks) {
  const Kind kind = call.signature.kind;
  const bool is_root = rank == call.signature.root;
  const size_t whole =
      bytes_for(call.signature.count, size_t{call.element_bytes} * (has_blocks(kind) ? ranks : 1));
  size_t in_bytes = reads_blocks(kind) ? whole : call.bytes();
  size_t out_bytes = writes_blocks(kind) ? whole : call.bytes();
  if (kind == Kind::receive || (kind == Kind::broadcast && !is_root)) {
    call.in = nullptr;
    in_bytes = 0;
  } else if (kind == Kind::send || (kind == Kind::reduce && !is_root)) {
    call.out = nullptr;
    out_bytes = 0;
  }
  const ptrdiff_t distance = check_buffers(call, in_bytes, out_bytes).value_or(0);
  if (distance == 0) return;
  const auto own_block = static_cast<ptrdiff_t>(rank * call.bytes());
  if (!has_blocks(kind) || distance != (writes_blocks(kind) ? own_block : -own_block))
    refuse_overlap();
}

void complete_allgatherv(Call& call, const size_t* counts, int rank, int ranks) {
  call.uneven = std::make_shared<UnevenBlocks>(
      UnevenBlocks{.out = offsets_of(counts, ranks, call.element_bytes)});
  Digest digest;
  for (int each = 0; each < ranks; ++each) digest.add(counts[each]);
  call.signature.root = digest.short_value();
  call.signature.count = call.elements_in(call.uneven->out.back());
  const Span own = call.out_block(rank);
  if (own.size() == 0) call.in = nullptr;
  const std::optional<ptrdiff_t> distance = check_buffers(call, own.size(), call.bytes());
  if (distance && *distance != static_cast<ptrdiff_t>(own.begin)) refuse_overlap();
}

void complete_alltoallv(Call& call, const Arguments& arguments, int rank, int ranks) {
  call.uneven = std::make_shared<UnevenBlocks>(
      UnevenBlocks{offsets_of(arguments.in_counts, ranks, call.element_bytes),
                   offsets_of(arguments.out_counts, ranks, call.element_bytes)});
  if (arguments.in_counts[rank] != arguments.out_counts[rank]) {
    refuse("this rank sends itself {} elements, but expects {}", arguments.in_counts[rank],
           arguments.out_counts[rank]);
  }
  check_buffers(call, call.uneven->in.back(), call.uneven->out.back());
}

void address_message(Call& call, const Arguments& arguments, int rank, int ranks) {
  if (arguments.tag < 0) refuse("the tag is {}, but must be 0 or more", arguments.tag);
  call.signature.sequence = arguments.tag;
  if (arguments.from_any_rank) {
    if (ranks == 1) refuse("there is no other rank to receive from");
    call.signature.root = Signature::any_rank;
    call.source = arguments.source;
    return;
  }
  require_rank(arguments.root, ranks);
  if (arguments.root == rank) refuse("rank {} is this one; a message needs another", rank);
}

}  // namespace

Call make_call(const Arguments& arguments, int rank, int ranks) {
  const Kind kind = arguments.kind;
  const int dtype = arguments.dtype;
  const int op = arguments.op;
  if (dtype < XRUN_F16 || dtype > XRUN_I8) refuse("{} is not an xrun_dtype", dtype);
  if (op < XRUN_SUM || op > XRUN_MAX) refuse("{} is not an xrun_op", op);
  Call call{.signature = {.count = arguments.count,
                          .root = arguments.root,
                          .kind = kind,
                          .dtype = static_cast<uint8_t>(dtype),
                          .op = static_cast<uint8_t>(op)},
            .in = static_cast<const char*>(arguments.in),
            .out = static_cast<char*>(arguments.out),
            .element_bytes = size_of(static_cast<xrun_dtype>(dtype))};
  if (is_message(kind)) {
    address_message(call, arguments, rank, ranks);
  } else if (arguments.root < 0 || arguments.root >= ranks) {
    refuse("the root is {}, but ranks are 0 to {}", arguments.root, ranks - 1);
  }
  if (kind == Kind::allgatherv) {
    complete_allgatherv(call, arguments.out_counts, rank, ranks);
  } else if (kind == Kind::alltoallv) {
    complete_alltoallv(call, arguments, rank, ranks);
  } else {
    complete_even(call, rank, ranks);
  }
  return call;
}

void require_rank(int rank, int ranks) {
  if (rank < 0 || rank >= ranks) refuse("there is no rank {}; ranks are 0 to {}", rank, ranks - 1);
}

Signature signature_of_group(std::span<const Call> calls) {
  const size_t shown = std::min<size_t>(calls.size(), UINT16_MAX);
  Signature group{.kind = Kind::group,
                  .dtype = static_cast<uint8_t>(shown),
                  .op = static_cast<uint8_t>(shown >> 8)};
  Digest digest;
  for (const Call& call : calls) {
    const Signature& its = call.signature;
    digest.add(its.count).add(its.root).add(static_cast<int>(its.kind)).add(its.dtype).add(its.op);
    group.count += call.bytes();
    group.on_gpu |= its.on_gpu;
  }
  group.root = digest.short_value();
  return group;
}

}  // namespace xrun::worker
