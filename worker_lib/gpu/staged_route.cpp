#include "worker_lib/gpu/staged_route.hpp"

namespace xrun::worker {
namespace {

// One in the host collective, two on their way down, and one on its way up.
constexpr size_t slot_count = 4;
constexpr size_t pieces_ahead = 2;
constexpr size_t largest_slot = 4 << 20;
// A smaller copy is mostly latency.
constexpr size_t smallest_piece = 256 << 10;
constexpr size_t pieces_wanted = 8;

}  // namespace

StagedRoute::StagedRoute(const CommContext& context, const Device& device)
    : context_(context),
      device_(device),
      slot_bytes_(std::max(largest_slot, size_t{128} * context.world.size())),
      pinned_(nullptr, device.driver().free_pinned),
      upward_(make_stream(device.driver())),
      side_stream_(make_stream(device.driver())) {
  const cuda::Driver& driver = device.driver();
  void* made = nullptr;
  driver.check(driver.allocate_pinned(&made, slot_count * slot_bytes_, 0), "pin host memory");
  pinned_.reset(made);
  for (size_t i = 0; i < slot_count; ++i) {
    slots_.push_back(
        {static_cast<char*>(pinned_.get()) + i * slot_bytes_, Event(driver), Event(driver)});
  }
}

// After a failure, copies may be queued behind work that never ends. Freeing would wait for them.
StagedRoute::~StagedRoute() {
  try {
    if (is_idle()) return;
  } catch (const std::exception&) {
    // The context is broken, and takes the memory with it.
  }
  std::ignore = pinned_.release();
}

bool StagedRoute::is_idle() const {
  return std::all_of(slots_.begin(), slots_.end(), [](const Slot& slot) {
    return slot.filled.has_passed() && slot.emptied.has_passed();
  });
}

// Calls that need no pieces share slots, and the host route then makes them as a group. All ranks
// know their sizes, and so share them out alike.
void StagedRoute::run(const Signature& signature, std::span<const Call> calls,
                      cuda::Stream stream) {
  std::vector<std::vector<const Call*>> shares;
  size_t room = 0;
  for (const Call& call : calls) {
    if (call.is_empty()) continue;
    const size_t bytes = even_piece(call.bytes(), 1) * blocks_in_slot(call);
    if (call.uneven || call.bytes() > smallest_piece || bytes > slot_bytes_) {
      run_in_pieces(signature, call, stream);
      continue;
    }
    if (bytes > room) {
      shares.emplace_back();
      room = slot_bytes_;
    }
    shares.back().push_back(&call);
    room -= bytes;
  }
  const auto make = [&](size_t index, char* slot) {
    Load load;
    for (const Call* call : shares[index]) add(load, slot, *call, {0, call->bytes()});
    return load;
  };
  run_loads(signature, shares.size(), make, stream);
}

// Only an alltoall cannot work in place there.
size_t StagedRoute::blocks_in_slot(const Call& call) const {
  const Kind kind = call.signature.kind;
  const size_t ranks = context_.world.size();
  return is_alltoall(kind) ? 2 * ranks : has_blocks(kind) || call.uneven ? ranks : 1;
}

void StagedRoute::run_in_pieces(const Signature& signature, const Call& call, cuda::Stream stream) {
  size_t longest = call.bytes();
  if (call.signature.kind == Kind::alltoallv) {
    longest = context_.host->compare_counts(signature, call);
  } else if (call.uneven) {
    longest = 0;
    for (int rank = 0; rank < context_.world.size(); ++rank)
      longest = std::max(longest, call.out_block(rank).size());
  }
  const size_t size = std::min(largest_piece(slot_bytes_, blocks_in_slot(call)),
                               std::max(smallest_piece, even_piece(longest, pieces_wanted)));
  const auto make = [&](size_t index, char* slot) {
    Load load;
    add(load, slot, call, nth_piece(longest, size, index));
    return load;
  };
  run_loads(signature, divide_up(longest, size), make, stream);
}

// Adds that piece of each of the call's blocks, as far as the block reaches.
void StagedRoute::add(Load& load, char* slot, const Call& call, Span piece) const {
  const Kind kind = call.signature.kind;
  const int ranks = context_.world.size();
  const auto within = [&](Span block) {
    return Span{block.begin + std::min(piece.begin, block.size()),
                block.begin + std::min(piece.end, block.size())};
  };
  char* const memory = slot + load.bytes;
  load.bytes += even_piece(piece.size(), 1) * blocks_in_slot(call);
  Call& part = load.calls.emplace_back(call);
  UnevenBlocks offsets{{0}, {0}};

  char* const out = memory + (is_alltoall(kind) ? ranks * piece.size() : 0);
  for (int rank = 0; rank < (writes_blocks(kind) || call.uneven ? ranks : 1); ++rank) {
    const Span block = within(call.out_block(rank));
    if (call.out != nullptr)
      load.up.push_back({out + offsets.out.back(), call.out + block.begin, block.size()});
    offsets.out.push_back(offsets.out.back() + block.size());
  }
  if (call.out != nullptr) part.out = out;

  const int me = context_.world.rank;
  char* const in = memory + (kind == Kind::allgatherv ? offsets.out[me] : 0);
  for (int rank = 0; rank < (reads_blocks(kind) || is_alltoall(kind) ? ranks : 1); ++rank) {
    const Span block =
        within(kind == Kind::allgatherv ? Span{0, call.out_block(me).size()} : call.in_block(rank));
    if (call.in != nullptr)
      load.down.push_back({call.in + block.begin, in + offsets.in.back(), block.size()});
    offsets.in.push_back(offsets.in.back() + block.size());
  }
  if (call.in != nullptr) part.in = in;

  if (kind != Kind::alltoallv)
    part.signature.count = call.elements_in(call.uneven ? offsets.out.back() : piece.size());
  if (kind == Kind::allgatherv) offsets.in.clear();
  if (call.uneven) part.uneven = std::make_shared<UnevenBlocks>(std::move(offsets));
}

void StagedRoute::run_loads(const Signature& signature, size_t count,
                            const std::function<Load(size_t, char*)>& make, cuda::Stream stream) {
  const auto slot = [&](size_t index) -> Slot& { return slots_[index % slot_count]; };
  for (size_t index = 0, next = 0; index < count; ++index) {
    for (; next < count && next <= index + pieces_ahead; ++next) {
      slot(next).load = make(next, slot(next).memory);
      fill(slot(next), stream);
    }
    exchange(slot(index), signature);
    empty(slot(index));
  }
  if (count > 0) slot(count - 1).emptied.hold_back(stream);
}

// The event also says that the stream is done with `out`, so it is recorded even with nothing to
// copy.
void StagedRoute::fill(Slot& slot, cuda::Stream stream) {
  slot.emptied.hold_back(stream);
  for (const auto& [from, to, bytes] : slot.load.down) device_.copy(to, from, bytes, stream);
  slot.filled.record(stream);
}

void StagedRoute::exchange(Slot& slot, const Signature& signature) {
  context_.await_earlier_work([&] { return slot.filled.has_passed(); }, signature);
  const std::vector<Call>& calls = slot.load.calls;
  calls.size() == 1 ? context_.host->run(signature, calls[0])
                    : context_.host->run_group(signature, calls);
}

void StagedRoute::empty(Slot& slot) {
  for (const auto& [from, to, bytes] : slot.load.up) device_.copy(to, from, bytes, upward_.get());
  slot.emptied.record(upward_.get());
}

}  // namespace xrun::worker
