#pragma once

#include "worker_lib/core/watchdog.hpp"
#include "worker_lib/transport/interface/shared_slots.hpp"

namespace xrun::worker {

// Slots in a file that the processes of a node all map.
class SharedMemory final : public SharedSlots {
 public:
  static size_t file_bytes(const Layout& layout);

  // `file` has file_bytes(), all zeros at first, and stays open; or is -1 for a rank that is alone.
  // Throws NoSharedMemory.
  SharedMemory(int file, const Layout& layout, const Place& place, const Watchdog& watchdog);
  ~SharedMemory();

  void step() override;

  // Any thread.
  std::optional<int> departed_rank() const;
  void publish_gpu_progress(uint64_t call);
  std::optional<int> rank_whose_gpu_is_before(uint64_t call) const;

 private:
  struct Presence;

  void await(int peer);
  bool has_left(int peer) const;

  int file_;
  size_t mapped_bytes_;
  std::span<const int> world_ranks_;  // by local rank
  const Watchdog& watchdog_;
  Presence* presence_;  // by local rank; the slots follow
};

}  // namespace xrun::worker
