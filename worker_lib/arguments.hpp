#pragma once

#include <stdexcept>

#include "worker_lib/call.hpp"

namespace xrun::worker {

// As the caller gave them. A C caller can put any int in an enumeration.
struct Arguments {
  Kind kind = Kind::barrier;
  const void* in = nullptr;
  void* out = nullptr;
  size_t count = 0;
  int dtype = XRUN_U8;
  int op = XRUN_SUM;
  int root = 0;
};

// Throws std::invalid_argument.
Call make_call(const Arguments& arguments, int rank, int ranks);

}  // namespace xrun::worker
