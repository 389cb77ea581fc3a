#include <random>

#include "support/elements.hpp"
#include "unit/catch.hpp"
#include "worker_lib/core/call.hpp"
#include "worker_lib/kernels/instruction_sets.hpp"

using namespace xrun::worker;
using Bytes = std::vector<char>;

namespace {

Bytes apply(ReduceKernel kernel, xrun_dtype dtype, const std::vector<Bytes>& inputs,
            double divisor = 1) {
  std::vector<const void*> sources;
  sources.reserve(inputs.size());
  for (const Bytes& input : inputs) sources.push_back(input.data());
  Bytes out(inputs[0].size());
  kernel(out.data(), sources.data(), static_cast<int>(sources.size()),
         out.size() / elements::width(dtype), divisor);
  return out;
}

Bytes make(xrun_dtype dtype, size_t count, const auto& value_at) {
  Bytes bytes(count * elements::width(dtype));
  for (size_t i = 0; i < count; ++i) elements::set(bytes.data(), dtype, i, value_at(i));
  return bytes;
}

// The index of the first element that differs, or the count. NaNs are all alike.
size_t first_difference(xrun_dtype dtype, const Bytes& a, const Bytes& b) {
  const size_t count = a.size() / elements::width(dtype);
  for (size_t i = 0; i < count; ++i) {
    const double x = elements::get(a.data(), dtype, i);
    const double y = elements::get(b.data(), dtype, i);
    if (std::isnan(x) ? !std::isnan(y) : x != y || std::signbit(x) != std::signbit(y)) return i;
  }
  return count;
}

}  // namespace

TEST_CASE("every kernel agrees with plain arithmetic, in blocks and in tails") {
  for (const InstructionSet& set : usable_instruction_sets()) {
    for (const xrun_dtype dtype : elements::all_dtypes) {
      for (const xrun_op op : elements::all_ops) {
        for (const int ranks : {1, 2, 5}) {
          constexpr size_t count = 256 + 64 + 7;
          const auto value = [&](int rank, size_t i) {
            return elements::sample(dtype, op, rank, i);
          };
          std::vector<Bytes> inputs(ranks);
          for (int rank = 0; rank < ranks; ++rank) {
            inputs[rank] = make(dtype, count, [&](size_t i) { return value(rank, i); });
          }
          const Bytes expected = make(dtype, count, [&](size_t i) {
            return elements::reduce(op, ranks, [&](int rank) { return value(rank, i); });
          });
          CAPTURE(set.name, dtype, op, ranks);
          const Bytes got =
              apply(set.kernels.find(dtype, op), dtype, inputs, op == XRUN_AVG ? ranks : 1);
          REQUIRE(first_difference(dtype, got, expected) == count);
        }
      }
    }
  }
}

TEST_CASE("every 16-bit float is widened exactly, and results round to nearest even") {
  constexpr size_t count = 65536;
  std::mt19937 engine(3);
  std::vector<Bytes> inputs(2, Bytes(2 * count));
  for (size_t i = 0; i < count; ++i) {
    const uint16_t bits[] = {static_cast<uint16_t>(i), static_cast<uint16_t>(engine())};
    for (const int side : {0, 1}) std::memcpy(&inputs[side][2 * i], &bits[side], 2);
  }
  for (const xrun_dtype dtype : {XRUN_F16, XRUN_BF16}) {
    for (const xrun_op op : {XRUN_SUM, XRUN_PROD}) {
      const Bytes expected = make(dtype, count, [&](size_t i) {
        return static_cast<float>(elements::reduce(
            op, 2, [&](int side) { return elements::get(inputs[side].data(), dtype, i); }));
      });
      for (const InstructionSet& set : usable_instruction_sets()) {
        CAPTURE(set.name, dtype, op);
        CHECK(first_difference(dtype, apply(set.kernels.find(dtype, op), dtype, inputs),
                               expected) == count);
      }
    }
  }
}

TEST_CASE("every f16 survives the trip to f32 and back") {
  constexpr size_t count = 65536 + 3;  // with a tail
  const auto value = [](size_t i) { return elements::f16.decode(static_cast<uint16_t>(i)); };
  const Bytes halves = make(XRUN_F16, count, value);
  for (const InstructionSet& set : usable_instruction_sets()) {
    CAPTURE(set.name);
    Bytes floats(4 * count);
    Bytes back(2 * count);
    set.kernels.widen_halves(floats.data(), halves.data(), count);
    set.kernels.narrow_to_halves(back.data(), floats.data(), count);
    CHECK(first_difference(XRUN_F32, floats, make(XRUN_F32, count, value)) == count);
    CHECK(first_difference(XRUN_F16, back, halves) == count);
  }
}

TEST_CASE("min and max keep a NaN from either side, and integer sums wrap") {
  for (const InstructionSet& set : usable_instruction_sets()) {
    const Bytes ones = make(XRUN_F32, 33, [](size_t) { return 1; });
    const Bytes nans = make(XRUN_F32, 33, [](size_t) { return NAN; });
    for (const xrun_op op : {XRUN_MIN, XRUN_MAX}) {
      for (const auto& inputs : {std::vector{ones, nans}, std::vector{nans, ones}}) {
        const Bytes got = apply(set.kernels.find(XRUN_F32, op), XRUN_F32, inputs);
        CHECK(first_difference(XRUN_F32, got, nans) == 33);
      }
    }
    const Bytes most = make(XRUN_I32, 33, [](size_t) { return INT32_MAX; });
    CHECK(apply(set.kernels.find(XRUN_I32, XRUN_SUM), XRUN_I32, {most, most}) ==
          make(XRUN_I32, 33, [](size_t) { return -2; }));
  }
}
