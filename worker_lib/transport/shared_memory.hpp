#pragma once

#include <atomic>
#include <vector>

#include "worker_lib/core/watchdog.hpp"

namespace xrun::worker {

inline constexpr size_t cache_line = 64;

// Shared memory among the ranks of a node. Work goes in steps: each rank fills its outbox, all
// call step(), and then each may read every inbox until its own next step(). Two boxes are used in
// turn, so one wait for each step is enough.
class SharedMemory {
 public:
  struct Layout {
    int ranks = 1;
    size_t box_bytes = 0;
    size_t common_bytes = 0;

    size_t total_bytes() const;
  };

  // `memory` is a file of total_bytes(), all zeros at first, that stays open; or -1 for a rank that
  // is alone. Throws NoSharedMemory.
  SharedMemory(int memory, const Layout& layout, const Place& place, const Watchdog& watchdog);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  int ranks() const { return layout_.ranks; }
  int me() const { return me_; }
  size_t box_bytes() const { return layout_.box_bytes; }
  // Not tied to any rank or step.
  char* common() const { return boxes_ + 2 * ranks() * box_stride_; }

  // Writer and reader must give the same size, because a few bytes share the flag's cache line.
  char* outbox(size_t bytes) const { return payload(me_, step_ + 1, bytes); }
  const char* inbox(int local_rank, size_t bytes) const {
    return payload(local_rank, step_, bytes);
  }

  // Also compares every rank's signature with ours.
  void step();

  // Any thread.
  std::optional<int> departed_rank() const;
  void publish_gpu_progress(uint64_t call);
  std::optional<int> rank_whose_gpu_is_before(uint64_t call) const;

  // Reduces `bytes` at `offset` of all inboxes, in rank order. `own` stands in for this rank's.
  void reduce_inboxes(const Call& call, char* out, const char* own, size_t inbox_bytes,
                      size_t offset, size_t bytes, double divisor);

 private:
  struct alignas(cache_line) Header {
    std::atomic<uint32_t> step;
    Signature signature;
    char few_bytes[32];
  };
  static_assert(sizeof(Header) == cache_line);

  // Two lines apart, because processors fetch lines in pairs.
  struct alignas(2 * cache_line) Presence {
    std::atomic<uint32_t> attached;
    std::atomic<uint32_t> sleepers;  // ranks asleep until this one's next step
    std::atomic<uint64_t> gpu_progress;
  };
  static constexpr size_t payload_offset = 2 * cache_line;

  Header& header(int local_rank, uint32_t step) const {
    return *reinterpret_cast<Header*>(boxes_ + (2 * local_rank + (step & 1)) * box_stride_);
  }
  // Reading a cache line takes it from its writer. So a pair of ranks swap boxes, and each writes
  // to lines that it holds already. Among more ranks a box has no single reader.
  char* payload(int local_rank, uint32_t step, size_t bytes) const {
    if (bytes <= sizeof(Header::few_bytes)) return header(local_rank, step).few_bytes;
    const int owner = ranks() == 2 ? local_rank ^ static_cast<int>(step >> 1 & 1) : local_rank;
    return reinterpret_cast<char*>(&header(owner, step)) + payload_offset;
  }
  void await(int peer);
  bool has_left(int peer) const;

  int memory_;
  Layout layout_;
  const Place& place_;
  const Watchdog& watchdog_;
  int me_;
  size_t box_stride_;
  Presence* presence_;
  char* boxes_;
  uint32_t step_ = 0;
  std::vector<const void*> sources_;
};

}  // namespace xrun::worker
