// The GPU kernels of an average. They are PTX, which the driver compiles, so that building libxrun
// needs no nvcc and any GPU can run them.
#pragma once

#include <array>
#include <string>

namespace xrun::worker::average_kernels {

// Each takes (out, in, u64 count, u64 stride, u32 divisor) and, for i < count, computes
//   out[row * count + i] = in[row * stride + i] / divisor
// rounded as the host route does. The row is the block's y. `widen_f16` does not divide.
enum class Kernel { divide_bf16, divide_f32, divide_f64, widen_f16, narrow_to_f16 };
inline constexpr std::array names = {"divide_bf16", "divide_f32", "divide_f64", "widen_f16",
                                     "narrow_to_f16"};

inline constexpr unsigned threads_per_block = 256;
inline constexpr unsigned elements_per_thread = 4;

std::string ptx();

}  // namespace xrun::worker::average_kernels
