// The kernels, written once with the compiler's vector types and compiled for each instruction set.
// All of it has internal linkage and calls no inline library code, so that the linker can never
// hand one set's instructions to another.
#pragma once

#include <cstdint>

#include "worker_lib/kernels/reduce.hpp"

namespace xrun::worker {
namespace {

template <typename T, int Lanes>
struct VectorOf {
  typedef T type __attribute__((vector_size(sizeof(T) * Lanes)));
};
template <typename T, int Lanes>
using Vector = typename VectorOf<T, Lanes>::type;

template <typename V>
V load_bits(const char* from) {
  V vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

template <typename V>
void store_bits(char* to, V vector) {
  __builtin_memcpy(to, &vector, sizeof vector);
}

// A codec moves `Lanes` stored elements into a vector of the type that arithmetic uses, and back.
template <typename T, int Lanes>
struct Plain {
  using Wide = Vector<T, Lanes>;
  static Wide load(const char* from) { return load_bits<Wide>(from); }
  static void store(char* to, Wide vector) { store_bits(to, vector); }
};

template <int Lanes>
struct SixteenBits {
  using Wide = Vector<float, Lanes>;
  using Bits = Vector<uint32_t, Lanes>;
  using Narrow = Vector<uint16_t, Lanes>;
  static Bits widen(const char* from) {
    return __builtin_convertvector(load_bits<Narrow>(from), Bits);
  }
  static void narrow(char* to, Bits bits) { store_bits(to, __builtin_convertvector(bits, Narrow)); }
};

// Both conversions round to nearest, ties to even, and keep a NaN a NaN.
template <int Lanes>
struct BrainFloat {
  using Base = SixteenBits<Lanes>;
  using Wide = typename Base::Wide;
  using Bits = typename Base::Bits;

  static Wide load(const char* from) { return Wide(Base::widen(from) << 16); }

  static void store(char* to, Wide vector) {
    const auto bits = Bits(vector);
    const Bits rounded = bits + 0x7fffU + (bits >> 16 & 1U);
    Base::narrow(to, ((bits & 0x7fffffffU) > 0x7f800000U ? bits | 0x400000U : rounded) >> 16);
  }
};

template <int Lanes>
struct SoftwareHalf {
  using Base = SixteenBits<Lanes>;
  using Wide = typename Base::Wide;
  using Bits = typename Base::Bits;
  static constexpr uint32_t exponent_shift = uint32_t{127 - 15} << 23;

  static Wide load(const char* from) {
    const Bits half = Base::widen(from);
    const Bits size = half & 0x7fffU;
    const Wide subnormal = __builtin_convertvector(Vector<int32_t, Lanes>(size), Wide) * 0x1p-24F;
    Bits bits = size >= 0x7c00U ? size << 13 | 0x7f800000U : (size << 13) + exponent_shift;
    bits = size < 0x400U ? Bits(subnormal) : bits;
    return Wide(bits | (half & 0x8000U) << 16);
  }

  static void store(char* to, Wide vector) {
    const Bits size = Bits(vector) & 0x7fffffffU;
    // Floats near 0.5 are spaced like subnormal halves, so the addition does the rounding.
    const Bits subnormal = Bits(Wide(size) + 0.5F) - 0x3f000000U;
    Bits half = (size - exponent_shift + 0xfffU + (size >> 13 & 1U)) >> 13;
    half = size < 0x38800000U ? subnormal : half;
    half = size >= 0x477ff000U ? Bits{} + 0x7c00U : half;
    half = size > 0x7f800000U ? (size >> 13 & 0x3ffU) | 0x7e00U : half;
    Base::narrow(to, half | (Bits(vector) >> 16 & 0x8000U));
  }
};

// A format pairs a codec for whole registers with one for the last few elements.
template <typename StoredType, typename FullCodec, typename SingleCodec>
struct Format {
  using Stored = StoredType;
  using Full = FullCodec;
  using Single = SingleCodec;
};

template <xrun_op Op, typename V>
V combine(V a, V b) {
  if constexpr (Op == XRUN_SUM) return a + b;
  if constexpr (Op == XRUN_PROD) return a * b;
  // A NaN wins on either side, so that the order of the ranks cannot hide one.
  if constexpr (Op == XRUN_MIN)
    return ((b < a) | (b != b)) ? b : a;  // NOLINT(misc-redundant-expression)
  if constexpr (Op == XRUN_MAX)
    return ((b > a) | (b != b)) ? b : a;  // NOLINT(misc-redundant-expression)
}

// Works from `offset` in blocks of `Unroll` vectors, and returns where it stopped.
template <typename Stored, typename Codec, xrun_op Op, int Unroll>
[[gnu::always_inline]] inline size_t reduce_blocks(char* out, const void* const* sources,
                                                   int source_count, size_t offset, size_t bytes,
                                                   double divisor) {
  using Wide = typename Codec::Wide;
  using Lane = decltype(+Wide{}[0]);
  constexpr size_t stride = sizeof(Wide) / sizeof(Wide{}[0]) * sizeof(Stored);
  constexpr bool is_float = Lane(0.5) != 0;
  for (; offset + Unroll * stride <= bytes; offset += Unroll * stride) {
    Wide totals[Unroll];
    const char* source = static_cast<const char*>(sources[0]) + offset;
    for (int i = 0; i < Unroll; ++i) totals[i] = Codec::load(source + i * stride);
    for (int next = 1; next < source_count; ++next) {
      source = static_cast<const char*>(sources[next]) + offset;
      for (int i = 0; i < Unroll; ++i) {
        totals[i] = combine<Op>(totals[i], Codec::load(source + i * stride));
      }
    }
    if constexpr (is_float && Op == XRUN_SUM) {
      for (int i = 0; i < Unroll && divisor != 1; ++i) totals[i] /= static_cast<Lane>(divisor);
    }
    for (int i = 0; i < Unroll; ++i) Codec::store(out + offset + i * stride, totals[i]);
  }
  return offset;
}

template <typename F, xrun_op Op>
void reduce(void* out, const void* const* sources, int source_count, size_t count, double divisor) {
  using Stored = typename F::Stored;
  char* to = static_cast<char*>(out);
  const size_t bytes = count * sizeof(Stored);
  size_t done =
      reduce_blocks<Stored, typename F::Full, Op, 4>(to, sources, source_count, 0, bytes, divisor);
  done = reduce_blocks<Stored, typename F::Full, Op, 1>(to, sources, source_count, done, bytes,
                                                        divisor);
  reduce_blocks<Stored, typename F::Single, Op, 1>(to, sources, source_count, done, bytes, divisor);
}

template <typename T, int RegisterBytes>
using PlainFormat = Format<T, Plain<T, RegisterBytes / sizeof(T)>, Plain<T, 1>>;

// Unsigned arithmetic makes overflow wrap; the division then goes by the real type.
template <typename T, typename Unsigned, int RegisterBytes>
void sum_integers(void* out, const void* const* sources, int source_count, size_t count,
                  double divisor) {
  reduce<PlainFormat<Unsigned, RegisterBytes>, XRUN_SUM>(out, sources, source_count, count, 1);
  if (divisor == 1) return;
  for (char* element = static_cast<char*>(out); count > 0; --count, element += sizeof(T)) {
    store_bits(element, static_cast<T>(load_bits<T>(element) / static_cast<int64_t>(divisor)));
  }
}

template <typename F>
ReduceKernel float_kernel(xrun_op op) {
  switch (op) {
    case XRUN_PROD: return reduce<F, XRUN_PROD>;
    case XRUN_MIN: return reduce<F, XRUN_MIN>;
    case XRUN_MAX: return reduce<F, XRUN_MAX>;
    default: return reduce<F, XRUN_SUM>;
  }
}

template <typename T, typename Unsigned, int RegisterBytes>
ReduceKernel integer_kernel(xrun_op op) {
  switch (op) {
    case XRUN_PROD: return reduce<PlainFormat<Unsigned, RegisterBytes>, XRUN_PROD>;
    case XRUN_MIN: return reduce<PlainFormat<T, RegisterBytes>, XRUN_MIN>;
    case XRUN_MAX: return reduce<PlainFormat<T, RegisterBytes>, XRUN_MAX>;
    default: return sum_integers<T, Unsigned, RegisterBytes>;
  }
}

template <int RegisterBytes, typename Half>
ReduceKernel find_kernel(xrun_dtype dtype, xrun_op op) {
  using Brain = BrainFloat<RegisterBytes / 4>;
  switch (dtype) {
    case XRUN_F16: return float_kernel<Format<uint16_t, Half, SoftwareHalf<1>>>(op);
    case XRUN_BF16: return float_kernel<Format<uint16_t, Brain, BrainFloat<1>>>(op);
    case XRUN_F32: return float_kernel<PlainFormat<float, RegisterBytes>>(op);
    case XRUN_F64: return float_kernel<PlainFormat<double, RegisterBytes>>(op);
    case XRUN_I32: return integer_kernel<int32_t, uint32_t, RegisterBytes>(op);
    case XRUN_I64: return integer_kernel<int64_t, uint64_t, RegisterBytes>(op);
    case XRUN_I8: return integer_kernel<int8_t, uint8_t, RegisterBytes>(op);
    default: return integer_kernel<uint8_t, uint8_t, RegisterBytes>(op);
  }
}

template <typename From, typename To>
void convert(void* out, const void* in, size_t count) {
  constexpr size_t lanes = sizeof(typename From::Full::Wide) / sizeof(float);
  const auto from = [&](size_t i) {
    return static_cast<const char*>(in) + i * sizeof(typename From::Stored);
  };
  const auto to = [&](size_t i) {
    return static_cast<char*>(out) + i * sizeof(typename To::Stored);
  };
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) To::Full::store(to(i), From::Full::load(from(i)));
  for (; i < count; ++i) To::Single::store(to(i), From::Single::load(from(i)));
}

template <int RegisterBytes, typename Half = SoftwareHalf<RegisterBytes / 4>>
Kernels make_kernels() {
  using Halves = Format<uint16_t, Half, SoftwareHalf<1>>;
  using Floats = PlainFormat<float, RegisterBytes>;
  return {find_kernel<RegisterBytes, Half>, convert<Halves, Floats>, convert<Floats, Halves>};
}

}  // namespace
}  // namespace xrun::worker
