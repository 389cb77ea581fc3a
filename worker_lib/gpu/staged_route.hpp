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
  void run(const Call& call, cuda::Stream stream);
  bool is_idle() const;

 private:
  struct Slot {
    char* memory;
    Event filled;
    Event emptied;
  };

  void fill(Slot& slot, const Call& call, Span piece, cuda::Stream stream);
  void exchange(Slot& slot, const Call& call, Span piece);
  void empty(Slot& slot, const Call& call, Span piece);

  const CommContext& context_;
  const Device& device_;
  size_t slot_bytes_;
  std::unique_ptr<void, cuda::Result (*)(void*)> pinned_;
  OwnStream upward_;  // copies both ways then overlap
  std::vector<Slot> slots_;
};

}  // namespace xrun::worker
