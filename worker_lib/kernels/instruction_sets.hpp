#pragma once

#include <vector>

#include "worker_lib/kernels/reduce.hpp"

namespace xrun::worker {

struct InstructionSet {
  const char* name;
  Kernels kernels;
};

// Those that this CPU can run, fastest first.
std::vector<InstructionSet> usable_instruction_sets();

}  // namespace xrun::worker
