// Elements of every xrun_dtype as doubles, by slow and obvious arithmetic that shares nothing with
// the library's kernels.
#pragma once

#include <xrun/xrun.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace elements {

inline constexpr xrun_dtype all_dtypes[] = {XRUN_F16, XRUN_BF16, XRUN_F32, XRUN_F64,
                                            XRUN_I32, XRUN_I64,  XRUN_U8,  XRUN_I8};
inline constexpr xrun_op all_ops[] = {XRUN_SUM, XRUN_AVG, XRUN_PROD, XRUN_MIN, XRUN_MAX};

inline size_t width(xrun_dtype dtype) {
  if (dtype == XRUN_U8 || dtype == XRUN_I8) return 1;
  if (dtype == XRUN_F16 || dtype == XRUN_BF16) return 2;
  return dtype == XRUN_F32 || dtype == XRUN_I32 ? 4 : 8;
}

struct SmallFloat {
  int fraction_bits;
  int bias;

  int infinity() const { return (2 * bias + 1) << fraction_bits; }

  double decode(uint16_t bits) const {
    const int size = bits & 0x7fff;
    const int exponent = std::max(size >> fraction_bits, 1);
    double value =
        std::ldexp(size - ((exponent - 1) << fraction_bits), exponent - bias - fraction_bits);
    if (size >= infinity()) value = size == infinity() ? INFINITY : NAN;
    return bits >= 0x8000 ? -value : value;
  }

  uint16_t encode(double value) const {
    if (std::isnan(value)) return 0x7fff;
    const double size = std::min(std::abs(value), 1e300);
    const int exponent = std::max(size == 0 ? 0 : std::ilogb(size) + bias, 1);
    const int steps = std::lrint(std::ldexp(size, fraction_bits + bias - exponent));
    return std::min(((exponent - 1) << fraction_bits) + steps, infinity()) |
           (std::signbit(value) ? 0x8000 : 0);
  }
};
inline constexpr SmallFloat f16{10, 15};
inline constexpr SmallFloat bf16{7, 127};

template <typename T>
T read_as(const char* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

inline double get(const char* buffer, xrun_dtype dtype, size_t index) {
  const char* from = buffer + index * width(dtype);
  switch (dtype) {
    case XRUN_F16: return f16.decode(read_as<uint16_t>(from));
    case XRUN_BF16: return bf16.decode(read_as<uint16_t>(from));
    case XRUN_F32: return read_as<float>(from);
    case XRUN_F64: return read_as<double>(from);
    case XRUN_I32: return read_as<int32_t>(from);
    case XRUN_I64: return static_cast<double>(read_as<int64_t>(from));
    case XRUN_I8: return read_as<int8_t>(from);
    default: return read_as<uint8_t>(from);
  }
}

// Floats round to nearest; integers are truncated.
inline void set(char* buffer, xrun_dtype dtype, size_t index, double value) {
  const auto write = [&](auto typed) {
    std::memcpy(buffer + index * sizeof typed, &typed, sizeof typed);
  };
  switch (dtype) {
    case XRUN_F16: return write(f16.encode(value));
    case XRUN_BF16: return write(bf16.encode(value));
    case XRUN_F32: return write(static_cast<float>(value));
    case XRUN_F64: return write(value);
    case XRUN_I32: return write(static_cast<int32_t>(value));
    case XRUN_I64: return write(static_cast<int64_t>(value));
    default: return write(static_cast<uint8_t>(static_cast<int64_t>(value)));
  }
}

template <typename ValueOfRank>
double reduce(xrun_op op, int ranks, const ValueOfRank& value_of) {
  double total = value_of(0);
  for (int rank = 1; rank < ranks; ++rank) {
    const double value = value_of(rank);
    if (op == XRUN_SUM || op == XRUN_AVG) total += value;
    if (op == XRUN_PROD) total *= value;
    if (op == XRUN_MIN) total = std::min(total, value);
    if (op == XRUN_MAX) total = std::max(total, value);
  }
  return op == XRUN_AVG ? total / ranks : total;
}

// Small enough that up to 32 ranks can be reduced in any order without rounding or overflow, or
// 18 with XRUN_I8.
inline double sample(xrun_dtype dtype, xrun_op op, int rank, size_t index) {
  const uint64_t hash = ((index * 64 + rank + 1) * 0x9e3779b97f4a7c15) >> 40;
  const int sign = dtype != XRUN_U8 && hash % 3 == 0 ? -1 : 1;
  if (op == XRUN_PROD) return sign * (rank < 6 && hash % 5 < 2 ? 2 : 1);
  return sign * static_cast<double>(1 + hash % 7);
}

}  // namespace elements
