// Where NCCL may be, for a process that has none loaded.
#pragma once

#include <string>
#include <vector>

#include "common/os/environment.hpp"

namespace xrun::worker::nccl {

inline constexpr const char* library_name = "libnccl.so.2";
inline constexpr const char* library_variable = "XRUN_OPT_NCCL_LIBRARY";

struct Wheel {
  std::string library;
  int cuda_major = 0;  // 12 for nvidia-nccl-cu12; 0 if unknown
};

// The installed nvidia-nccl-cu* wheels, those of the nearest Python environment first. No Python is
// run or called to find them.
std::vector<Wheel> find_wheels(const Environment& environment);

}  // namespace xrun::worker::nccl
