#pragma once

#include <functional>
#include <span>

#include "worker_lib/core/call.hpp"

namespace xrun::worker {

// Packs a group's small calls of one kind into one buffer, so that they wait for the other ranks
// once. All ranks have the same calls, and so pack them alike.
class Fusion {
 public:
  explicit Fusion(size_t ranks) : ranks_(ranks) {}

  void run(std::span<const Call> calls, const std::function<void(const Call&)>& run_one);

 private:
  struct Bucket {
    std::vector<const Call*> calls;
    size_t bytes = 0;  // of one block
  };

  void empty(Bucket& bucket, const std::function<void(const Call&)>& run_one);

  size_t ranks_;
  std::vector<char> buffer_;
};

}  // namespace xrun::worker
