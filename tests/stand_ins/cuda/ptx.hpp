// An interpreter for as much PTX as libxrun's kernels use: straight-line code with predicates. So
// the tests run the very text that a real driver would compile.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "driver.hpp"

namespace stand_in::ptx {

struct Instruction {
  uint64_t (*compute)(uint64_t, uint64_t, uint64_t) = nullptr;  // null for a load or a store
  bool stores = false;
  size_t bytes = 0;
  int guard = 0;
  int operands[4] = {};  // the destination is the first
};

struct Kernel {
  std::vector<size_t> parameter_sizes;
  // Registers, parameters and constants alike, with their values at the start.
  std::vector<uint64_t> slots;
  std::vector<Instruction> instructions;
};

struct Grid {
  unsigned blocks;
  unsigned rows;
  unsigned threads;
};

// By name. Refuses what it does not know.
std::map<std::string, Kernel> parse(const std::string& text);

// The work of one launch. It aborts the process at an access that is misaligned, or outside the
// allocations that the arguments point into.
std::function<void()> bind(const Kernel& kernel, Grid grid, void** arguments);

}  // namespace stand_in::ptx
