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
      slot_bytes_(std::max(largest_slot, size_t{64} * context.world.size())),
      pinned_(nullptr, device.driver().free_pinned),
      upward_(make_stream(device.driver())) {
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

void StagedRoute::run(const Call& call, cuda::Stream stream) {
  const size_t blocks = has_blocks(call.signature.kind) ? context_.world.size() : 1;
  const size_t size = std::min(largest_piece(slot_bytes_, blocks),
                               std::max(smallest_piece, even_piece(call.bytes(), pieces_wanted)));
  const size_t pieces = divide_up(call.bytes(), size);
  const auto piece = [&](size_t index) { return nth_piece(call.bytes(), size, index); };
  const auto slot = [&](size_t index) -> Slot& { return slots_[index % slot_count]; };

  for (size_t index = 0, next = 0; index < pieces; ++index) {
    for (; next < pieces && next <= index + pieces_ahead; ++next)
      fill(slot(next), call, piece(next), stream);
    exchange(slot(index), call, piece(index));
    empty(slot(index), call, piece(index));
  }
  slot(pieces - 1).emptied.hold_back(stream);
}

// The event also says that the stream is done with `out`, so it is recorded even with nothing to
// copy.
void StagedRoute::fill(Slot& slot, const Call& call, Span piece, cuda::Stream stream) {
  const Signature& signature = call.signature;
  size_t blocks = signature.kind == Kind::reduce_scatter ? context_.world.size() : 1;
  if (signature.kind == Kind::broadcast && signature.root != context_.world.rank) blocks = 0;
  slot.emptied.hold_back(stream);
  for (size_t block = 0; block < blocks; ++block) {
    device_.copy(slot.memory + block * piece.size(), call.in + block * call.bytes() + piece.begin,
                 piece.size(), stream);
  }
  slot.filled.record(stream);
}

void StagedRoute::exchange(Slot& slot, const Call& call, Span piece) {
  context_.poll_until([&] { return slot.filled.has_passed(); }, context_.call_limit(),
                      [&] {
                        return StallDetector::Awaited{context_.world.rank,
                                                      "earlier work on its stream",
                                                      activity_of(call.signature)};
                      });
  Call part = call;
  part.signature.count = call.elements_in(piece.size());
  part.in = part.out = slot.memory;
  context_.host->run(call.signature, part);
}

void StagedRoute::empty(Slot& slot, const Call& call, Span piece) {
  const size_t blocks = call.signature.kind == Kind::allgather ? context_.world.size() : 1;
  for (size_t block = 0; block < blocks; ++block) {
    device_.copy(call.out + block * call.bytes() + piece.begin, slot.memory + block * piece.size(),
                 piece.size(), upward_.get());
  }
  slot.emptied.record(upward_.get());
}

}  // namespace xrun::worker
