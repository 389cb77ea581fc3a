// What checks of results share. Each has its upload before it and its download after it on one
// stream, with no wait between them, so a lapse in ordering shows too.
#pragma once

#include <array>
#include <cstdio>
#include <functional>
#include <future>
#include <utility>
#include <vector>

#include "rank.hpp"
#include "support/elements.hpp"

namespace gpu_check {

constexpr size_t period = 1021;          // of the data; a prime, so that a misplaced piece shows
constexpr size_t large_size = 40 << 20;  // many pieces of a pipeline
constexpr const char* dtype_names[] = {"f16", "bf16", "f32", "f64", "i32", "i64", "u8", "i8"};
constexpr const char* op_names[] = {"sum", "avg", "prod", "min", "max"};

using ValueAt = std::function<double(size_t index)>;

inline void fill(char* buffer, xrun_dtype dtype, size_t count, const ValueAt& value_at) {
  for (size_t i = 0; i < std::min(count, period); ++i) elements::set(buffer, dtype, i, value_at(i));
  const size_t width = elements::width(dtype);
  for (size_t i = period; i < count; i += period) {
    std::memcpy(buffer + i * width, buffer, std::min(period, count - i) * width);
  }
}

inline ValueAt shifted(const ValueAt& values, size_t by) {
  return [=](size_t i) { return values(by + i); };
}

// Backwards, and on a thread that has no context and another per-thread stream.
inline void await_elsewhere(const std::vector<xrun_request*>& requests) {
  std::async(std::launch::async, [&] {
    for (auto each = requests.rbegin(); each != requests.rend(); ++each)
      check(xrun_request_wait(*each));
  }).get();
}

class Checker {
 public:
  Checker(Rank& rank, size_t capacity)
      : comm_(rank.comm.get()), stream_(rank.stream), capacity_(capacity), expected_(capacity) {}

  // Says how the part went, and goes on whatever its results.
  template <typename Checks>
  void run(const char* name, void (Checks::*part)()) {
    (static_cast<Checks*>(this)->*part)();
    if (!mistake_.empty()) std::printf("gpu-check: %s (%s)\n", mistake_.c_str(), name);
    int right = std::exchange(mistake_, "").empty();
    check(xrun_allreduce(comm_, &right, &right, 1, XRUN_I32, XRUN_MIN, nullptr));
    all_right_ = all_right_ && right;
    if (rank_ == 0) std::printf("%s: %s\n", right ? "right" : "wrong", name);
  }

  void conclude() const {
    if (!all_right_) throw WrongResults();
  }

 protected:
  // They change with each upload, so that an earlier result cannot pass.
  ValueAt values_of(int rank, xrun_dtype dtype = XRUN_F32, xrun_op op = XRUN_SUM) const {
    return [=, this](size_t i) { return elements::sample(dtype, op, rank, i % period + uploads_); };
  }

  ValueAt totals(xrun_dtype dtype = XRUN_F32, xrun_op op = XRUN_SUM) const {
    return [=, this](size_t i) {
      return elements::reduce(op, ranks_, [&](int rank) { return values_of(rank, dtype, op)(i); });
    };
  }

  void allreduce(char* in, char* out, size_t count, xrun_dtype dtype = XRUN_F32,
                 xrun_op op = XRUN_SUM) {
    upload(in, dtype, count, values_of(rank_, dtype, op));
    check(xrun_allreduce(comm_, in, out, count, dtype, op, stream_));
    expect(std::string("allreduce ") + op_names[op], out, dtype, count, totals(dtype, op));
  }

  std::array<size_t, 2> block_sizes() const { return {5, capacity_ / 4 / ranks_ - 1}; }

  // Captures the calls into a graph, and launches that a few times.
  void replay(const std::function<void()>& calls, const std::function<void()>& before,
              const std::function<void()>& after) {
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    CUDA(cuStreamBeginCapture, stream_, CU_STREAM_CAPTURE_MODE_GLOBAL);
    calls();
    CUDA(cuStreamEndCapture, stream_, &graph);
    CUDA(cuGraphInstantiateWithFlags, &executable, graph, 0);
    for (int round = 0; round < 3; ++round) {
      before();
      CUDA(cuGraphLaunch, executable, stream_);
      after();
    }
    CUDA(cuGraphExecDestroy, executable);
    CUDA(cuGraphDestroy, graph);
  }

  void upload(char* buffer, xrun_dtype dtype, size_t count, const ValueAt& value_at) {
    ++uploads_;
    fill(sent_, dtype, count, value_at);
    CUDA(cuMemcpyHtoDAsync, address_of(buffer), sent_, count * elements::width(dtype), stream_);
  }

  // Exactly: the sums need no rounding, and an average is one correctly rounded division.
  void expect(const std::string& what, const char* buffer, xrun_dtype dtype, size_t count,
              const ValueAt& value_at) {
    const size_t size = count * elements::width(dtype);
    CUDA(cuMemcpyDtoHAsync, received_, address_of(buffer), size, stream_);
    check(xrun_wait(comm_, stream_));
    fill(expected_.data(), dtype, count, value_at);
    if (std::memcmp(received_, expected_.data(), size) == 0) return;
    for (size_t i = 0; i < count && mistake_.empty(); ++i) {
      const double got = elements::get(received_, dtype, i);
      const double wanted = elements::get(expected_.data(), dtype, i);
      if (got == wanted) continue;  // zeros may differ in sign
      char text[200];
      std::snprintf(text, sizeof text, "%s of %zu %s: element %zu is %.17g, not %.17g",
                    what.c_str(), count, dtype_names[dtype], i, got, wanted);
      mistake_ = text;
    }
  }

  xrun_comm* comm_;
  CUstream stream_;
  size_t capacity_;
  std::vector<char> expected_;
  int rank_ = xrun_rank(comm_);
  int ranks_ = xrun_size(comm_);
  size_t uploads_ = 0;
  std::string mistake_;  // the part's first. Its calls go on, to keep the ranks in step.
  bool all_right_ = true;
  char* in_ = allocate(Memory::device, capacity_);
  char* out_ = allocate(Memory::device, capacity_);
  char* sent_ = allocate(Memory::pinned, capacity_);
  char* received_ = allocate(Memory::pinned, capacity_);
};

}  // namespace gpu_check
