#pragma once

#include <atomic>

#include "rendezvous/protocol/call_log.hpp"
#include "worker_lib/kernels/cache_hints.hpp"

namespace xrun::worker {

// Memory that the ranks of a node share. Work goes in steps: each rank fills its outbox, all call
// step(), and then each may read every inbox until its own next step(). A rank has two slots that
// it uses in turn, so one wait for each step is enough.
//
// Finding a slot is inline and not virtual, since a call would cost as much as the work.
class SharedSlots {
 public:
  struct Layout {
    int ranks = 1;
    size_t slot_bytes = 0;
    size_t common_bytes = 0;

    size_t total_bytes() const;
  };

  SharedSlots(const SharedSlots&) = delete;
  SharedSlots& operator=(const SharedSlots&) = delete;

  int ranks() const { return layout_.ranks; }
  int me() const { return me_; }
  size_t slot_bytes() const { return layout_.slot_bytes; }
  // Not tied to any rank or step.
  char* common() const { return memory_ + 2 * ranks() * stride_; }

  // Writer and reader must give the same size, because a few bytes share the flag's cache line.
  char* outbox(size_t bytes) const { return payload(me_, step_ + 1, bytes); }
  const char* inbox(int local_rank, size_t bytes) const {
    return payload(local_rank, step_, bytes);
  }

  // Waits for the node's other ranks, and throws if the signature of one's call differs from ours.
  virtual void step() = 0;

 protected:
  struct alignas(cache_line) Header {
    std::atomic<uint32_t> step;
    Signature signature;
    char few_bytes[32];
  };
  static_assert(sizeof(Header) == cache_line);

  SharedSlots(const Layout& layout, int local_rank)
      : layout_(layout), me_(local_rank), stride_(payload_offset + layout.slot_bytes) {}
  ~SharedSlots() = default;

  Header& header(int local_rank, uint32_t step) const {
    return *reinterpret_cast<Header*>(memory_ + (2 * local_rank + (step & 1)) * stride_);
  }

  char* memory_ = nullptr;  // the layout's total_bytes(), all zeros at first
  uint32_t step_ = 0;       // how many this rank has taken

 private:
  static constexpr size_t payload_offset = 2 * cache_line;

  // Reading a cache line takes it from its writer. So a pair of ranks swap slots, and each writes
  // to lines that it holds already. Among more ranks a slot has no single reader.
  char* payload(int local_rank, uint32_t step, size_t bytes) const {
    if (bytes <= sizeof(Header::few_bytes)) return header(local_rank, step).few_bytes;
    const int owner = ranks() == 2 ? local_rank ^ static_cast<int>(step >> 1 & 1) : local_rank;
    return reinterpret_cast<char*>(&header(owner, step)) + payload_offset;
  }

  Layout layout_;
  int me_;
  size_t stride_;
};

}  // namespace xrun::worker
