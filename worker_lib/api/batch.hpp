#pragma once

#include <vector>

#include "worker_lib/gpu/runtime/memory.hpp"

namespace xrun::worker {

// Calls that are made as one. They have been checked.
struct Batch {
  std::vector<Call> collectives;
  std::vector<Call> messages;
  Memory memory;
  cuda::Stream stream = nullptr;
  bool has_data = false;  // only then is the memory known

  // Refuses a call that cannot join the others.
  void add(Call call, const Memory& its_memory, cuda::Stream its_stream);

  struct Mark {
    size_t collectives;
    size_t messages;
    bool has_data;
    cuda::Stream stream;
  };
  Mark mark() const { return {collectives.size(), messages.size(), has_data, stream}; }
  void go_back_to(const Mark& earlier) {
    collectives.resize(earlier.collectives);
    messages.resize(earlier.messages);
    has_data = earlier.has_data;
    stream = earlier.stream;
    if (!has_data) memory = {};
  }
};

}  // namespace xrun::worker
