#pragma once

#include "worker_lib/core/span.hpp"
#include "worker_lib/gpu/comm_context.hpp"
#include "worker_lib/gpu/runtime/device.hpp"

namespace xrun::worker {

// GPU collectives without NCCL. Pieces go down to pinned memory, through the host collectives and
// up again, with all three under way at once. It is made and used within a Device::Scope.
class StagedRoute {
 public:
  StagedRoute(const CommContext& context, const Device& device);
  StagedRoute(const StagedRoute&) = delete;
  StagedRoute& operator=(const StagedRoute&) = delete;
  ~StagedRoute();

  // Waits for the stream's earlier work and for the other ranks. Only the last copies up are left
  // queued.
  void run(const Signature& signature, std::span<const Call> calls, cuda::Stream stream);
  // For a call whose own stream has moved on.
  cuda::Stream side_stream() const { return side_stream_.get(); }
  bool is_idle() const;

 private:
  // A block of the caller's, and its place in a slot.
  struct Copy {
    const char* from;
    char* to;
    size_t bytes;
  };
  // What passes through a slot at one time.
  struct Load {
    std::vector<Copy> down;
    std::vector<Call> calls;  // on the slot's memory
    std::vector<Copy> up;
    size_t bytes = 0;
  };
  struct Slot {
    char* memory;
    Event filled;
    Event emptied;
    Load load;
  };

  size_t blocks_in_slot(const Call& call) const;
  void add(Load& load, char* slot, const Call& call, Span piece) const;
  void run_in_pieces(const Signature& signature, const Call& call, cuda::Stream stream);
  void run_loads(const Signature& signature, size_t count,
                 const std::function<Load(size_t index, char* slot)>& make, cuda::Stream stream);
  void fill(Slot& slot, cuda::Stream stream);
  void exchange(Slot& slot, const Signature& signature);
  void empty(Slot& slot);

  const CommContext& context_;
  const Device& device_;
  size_t slot_bytes_;
  std::unique_ptr<void, cuda::Result (*)(void*)> pinned_;
  OwnStream upward_;  // copies both ways then overlap
  OwnStream side_stream_;
  std::vector<Slot> slots_;
};

}  // namespace xrun::worker
