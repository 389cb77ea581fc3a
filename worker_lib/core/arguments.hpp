#pragma once

#include <fmt/core.h>

#include <span>
#include <stdexcept>

#include "worker_lib/core/call.hpp"

namespace xrun::worker {

// Becomes XRUN_ERROR_ARGUMENT, so nothing may have been done yet.
template <typename... Args>
[[noreturn]] [[gnu::cold]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw std::invalid_argument(fmt::format(format, std::forward<Args>(args)...));
}

// As the caller gave them. A C caller can put any int in an enumeration.
struct Arguments {
  Kind kind = Kind::barrier;
  const void* in = nullptr;
  void* out = nullptr;
  size_t count = 0;
  int dtype = XRUN_U8;
  int op = XRUN_SUM;
  int root = 0;  // or the other rank of a message
  int tag = 0;
  const size_t* in_counts = nullptr;
  const size_t* out_counts = nullptr;
  bool from_any_rank = false;
  int* source = nullptr;
};

// Throws std::invalid_argument.
Call make_call(const Arguments& arguments, int rank, int ranks);
void require_rank(int rank, int ranks);

// What ranks compare for collectives that are made as one, less the sequence number.
Signature signature_of_group(std::span<const Call> calls);

}  // namespace xrun::worker
