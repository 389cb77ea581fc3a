#pragma once

#include <array>
#include <functional>

#include "common/os/background_thread.hpp"

namespace xrun {

// Shares numbered tasks between the calling thread and threads of its own. Those start when they
// are first needed, and last as long as this object.
class ParallelTasks {
 public:
  static constexpr size_t most_threads = 4;

  // Calls task(0) to task(count - 1), beginning them in that order, and waits for them. Once one
  // throws, no more are begun, and the exception of the lowest number is thrown here.
  void run(size_t count, size_t threads, const std::function<void(size_t)>& task);

 private:
  std::array<BackgroundThread, most_threads - 1> helpers_;
};

}  // namespace xrun
