// Checks every collective against plain arithmetic.
// usage: check_collectives small | large | huge
#include <xrun/xrun.hpp>

#include <fmt/core.h>

#include <random>
#include <vector>

#include "support/elements.hpp"

namespace {

static_assert(xrun::dtype_of<long long>::value == XRUN_I64);

using Bytes = std::vector<char>;

enum class Placement { apart, same_pointer, own_block };

struct Case {
  xrun_dtype dtype;
  xrun_op op;
  size_t count;
  Placement placement;
};

// Shifted off alignment, with a guard byte on each side.
class Buffer {
 public:
  explicit Buffer(size_t bytes) : storage_(bytes + 2, guard) {}
  char* data() { return &storage_[1]; }
  bool intact() const { return storage_.front() == guard && storage_.back() == guard; }

 private:
  static constexpr char guard = 0x5a;
  Bytes storage_;
};

class Checker {
 public:
  void check_all(const Case& test) {
    allreduce(test);
    reduce_scatter(test);
    allgather(test);
    broadcast(test, next_root_++ % size_);
  }

  void check_identical_bits(size_t count) {
    std::mt19937 engine(rank_);
    std::vector<float> values(count);
    for (float& value : values) value = std::ldexp(static_cast<float>(engine()), -(engine() % 40));
    comm_.allreduce(values);
    std::vector<float> everybody(count * size_);
    comm_.allgather(values, everybody);
    for (size_t i = 0; i < everybody.size(); ++i) {
      require(everybody[i] == values[i % count], "ranks hold different sums");
    }
  }

  // Whatever all ranks give is their average, be it the largest f16 or the smallest.
  void check_half_average(size_t count) {
    const auto bits_at = [](size_t i) { return static_cast<uint16_t>(i % 2 ? i : 0x7bff - i); };
    std::vector<xrun::Float16> values(count);
    for (size_t i = 0; i < count; ++i) values[i].bits = bits_at(i);
    comm_.allreduce(values, XRUN_AVG);
    for (size_t i = 0; i < count; ++i) require(values[i].bits == bits_at(i), "f16 average");
  }

  void check_more_than_2_to_the_31() {
    constexpr size_t period = 4093;
    std::vector<uint8_t> values((size_t{1} << 31) + 12345);
    std::vector<uint8_t> own(period);
    std::vector<uint8_t> sums(period);
    for (size_t i = 0; i < period; ++i) {
      own[i] = i + rank_;
      sums[i] = i * size_ + size_ * (size_ - 1) / 2;
    }
    const auto run = [&](size_t first) { return std::min(period, values.size() - first); };
    for (size_t i = 0; i < values.size(); i += period) std::memcpy(&values[i], own.data(), run(i));
    comm_.allreduce(values);
    for (size_t i = 0; i < values.size(); i += period) {
      require(std::memcmp(&values[i], sums.data(), run(i)) == 0, "huge allreduce");
    }
  }

  void report() {
    comm_.barrier();
    if (rank_ == 0) fmt::print("correct on {} ranks, {} nodes\n", size_, comm_.num_nodes());
  }

 private:
  void allreduce(const Case& test) {
    Buffer in(bytes(test));
    Buffer apart(bytes(test));
    Buffer& out = test.placement == Placement::apart ? apart : in;
    fill(in.data(), test, test.count);
    call(xrun_allreduce(comm_.get(), in.data(), out.data(), test.count, test.dtype, test.op, {}));
    expect("allreduce", test, out.data(), test.count, [&](size_t i) { return reduced(test, i); });
    require(out.intact(), "allreduce wrote out of bounds");
  }

  void reduce_scatter(const Case& test) {
    Buffer in(bytes(test) * size_);
    Buffer apart(bytes(test));
    char* out = single_block(test, in, apart);
    fill(in.data(), test, test.count * size_);
    call(xrun_reduce_scatter(comm_.get(), in.data(), out, test.count, test.dtype, test.op, {}));
    expect("reduce_scatter", test, out, test.count,
           [&](size_t i) { return reduced(test, rank_ * test.count + i); });
    require(in.intact() && apart.intact(), "reduce_scatter wrote out of bounds");
  }

  void allgather(const Case& test) {
    Buffer out(bytes(test) * size_);
    Buffer apart(bytes(test));
    char* in = single_block(test, out, apart);
    fill(in, test, test.count);
    call(xrun_allgather(comm_.get(), in, out.data(), test.count, test.dtype, {}));
    expect("allgather", test, out.data(), test.count * size_, [&](size_t i) {
      return elements::sample(test.dtype, test.op, i / test.count, i % test.count);
    });
    require(out.intact(), "allgather wrote out of bounds");
  }

  void broadcast(const Case& test, int root) {
    Buffer in(bytes(test));
    Buffer apart(bytes(test));
    Buffer& out = test.placement == Placement::apart ? apart : in;
    fill(in.data(), test, test.count);
    const char* source = rank_ == root || &in == &out ? in.data() : nullptr;
    call(xrun_broadcast(comm_.get(), source, out.data(), test.count, test.dtype, root, {}));
    expect("broadcast", test, out.data(), test.count,
           [&](size_t i) { return elements::sample(test.dtype, test.op, root, i); });
    require(out.intact(), "broadcast wrote out of bounds");
  }

  static size_t bytes(const Case& test) { return test.count * elements::width(test.dtype); }

  char* single_block(const Case& test, Buffer& whole, Buffer& apart) const {
    if (test.placement == Placement::apart) return apart.data();
    return whole.data() + (test.placement == Placement::own_block ? rank_ * bytes(test) : 0);
  }

  void fill(char* buffer, const Case& test, size_t count) const {
    for (size_t i = 0; i < count; ++i) {
      elements::set(buffer, test.dtype, i, elements::sample(test.dtype, test.op, rank_, i));
    }
  }

  double reduced(const Case& test, size_t i) const {
    return elements::reduce(
        test.op, size_, [&](int rank) { return elements::sample(test.dtype, test.op, rank, i); });
  }

  void expect(const char* name, const Case& test, const char* buffer, size_t count,
              const auto& expected) const {
    for (size_t i = 0; i < count; ++i) {
      char rounded[8];
      elements::set(rounded, test.dtype, 0, expected(i));
      const double got = elements::get(buffer, test.dtype, i);
      if (got == elements::get(rounded, test.dtype, 0)) continue;
      throw std::runtime_error(
          fmt::format("{} of {} x dtype {}, op {}, placement {}: element {} is {}, not {}", name,
                      test.count, static_cast<int>(test.dtype), static_cast<int>(test.op),
                      static_cast<int>(test.placement), i, got, expected(i)));
    }
  }

  static void call(xrun_status status) { require(status == XRUN_OK, xrun_last_error()); }

  static void require(bool holds, const char* otherwise) {
    if (!holds) throw std::runtime_error(otherwise);
  }

  xrun::Communicator comm_;
  int rank_ = comm_.rank();
  int size_ = comm_.size();
  int next_root_ = 0;
};

constexpr Placement placements[] = {Placement::apart, Placement::same_pointer,
                                    Placement::own_block};

// With a small XRUN_OPT_SEGMENT_BYTES these reach the pipelines too.
void check_small(Checker& checker) {
  int turn = 0;
  for (const xrun_dtype dtype : elements::all_dtypes) {
    for (const xrun_op op : elements::all_ops) {
      for (const size_t count : {0, 1, 5, 131, 2053}) {
        checker.check_all({dtype, op, count, placements[turn++ % 3]});
      }
    }
  }
  for (const size_t count : {3, 5000}) {
    checker.check_identical_bits(count);
    checker.check_half_average(count);
  }
}

// Either side of the switch points, and across several segments of the usual size.
void check_large(Checker& checker) {
  int turn = 0;
  for (const size_t count : {1024, 1025, 4096, 4097, 32768, 32769, 200'001, 1'100'003}) {
    checker.check_all({XRUN_F32, elements::all_ops[turn % 2], count, placements[turn % 3]});
    ++turn;
  }
  checker.check_identical_bits(300'000);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "small";
  try {
    Checker checker;
    if (mode == "huge") {
      checker.check_more_than_2_to_the_31();
    } else if (mode == "large") {
      check_large(checker);
    } else {
      check_small(checker);
    }
    checker.report();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "WRONG: %s\n", error.what());
    return 1;
  }
}
