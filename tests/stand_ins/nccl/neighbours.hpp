// NCCL's ranks on a node hold connections to each other's proxy threads, and a rank cannot shut
// down until the others have closed theirs or exited. Here each holds a name in the abstract socket
// namespace instead, which the kernel also frees at an exit.
#pragma once

#include <atomic>

#include "hub.hpp"

namespace stand_in {

class Neighbours {
 public:
  void join(const Hello& hello);
  // Leaves, and returns once those in other processes have too, or `stop` is set.
  void leave_and_await(const std::atomic<bool>& stop = false);
  void leave();

 private:
  Hello hello_{};
  std::atomic<int> socket_ = -1;
};

}  // namespace stand_in
