// Whether the collectives give the right numbers. Each has its upload before it and its download
// after it on one stream, with no wait between them, so a lapse in ordering shows too.
#include <array>
#include <cstdio>
#include <functional>
#include <utility>
#include <vector>

#include "rank.hpp"
#include "support/elements.hpp"

namespace gpu_check {
namespace {

constexpr size_t period = 1021;          // of the data; a prime, so that a misplaced piece shows
constexpr size_t large_size = 40 << 20;  // many pieces of a pipeline
constexpr const char* dtype_names[] = {"f16", "bf16", "f32", "f64", "i32", "i64", "u8"};
constexpr const char* op_names[] = {"sum", "avg", "prod", "min", "max"};

using ValueAt = std::function<double(size_t index)>;

void fill(char* buffer, xrun_dtype dtype, size_t count, const ValueAt& value_at) {
  for (size_t i = 0; i < std::min(count, period); ++i) elements::set(buffer, dtype, i, value_at(i));
  const size_t width = elements::width(dtype);
  for (size_t i = period; i < count; i += period) {
    std::memcpy(buffer + i * width, buffer, std::min(period, count - i) * width);
  }
}

class Results {
 public:
  Results(Rank& rank, size_t capacity)
      : comm_(rank.comm.get()), stream_(rank.stream), capacity_(capacity), expected_(capacity) {}

  void allreduce_every_type() {
    for (const xrun_dtype dtype : elements::all_dtypes) {
      for (const xrun_op op : elements::all_ops) allreduce(in_, out_, 1000, dtype, op);
      allreduce(in_, out_, 1, dtype);
      allreduce(in_, in_, capacity_ / elements::width(dtype) - 3, dtype);
    }
    allreduce(in_ + 4, out_ + 12, capacity_ / 4 - 3);
  }

  void other_collectives() {
    for (const size_t count : block_sizes()) {
      broadcast(in_, out_, count);
      allgather(in_, out_, count);
      reduce_scatter(in_, out_, count);
    }
  }

  // NCCL works in place only on the rank's own block, so for the first one libxrun adds a copy.
  void in_place() {
    for (const size_t count : block_sizes()) {
      broadcast(in_, in_, count);
      for (char* block : {in_ + rank_ * count * 4, in_}) {
        allgather(block, in_, count);
        reduce_scatter(in_, block, count);
      }
    }
  }

  void calls_in_a_row() {
    constexpr size_t calls = 64;
    constexpr size_t count = 1000;
    upload(in_, XRUN_F32, calls * count, values_of(rank_));
    for (size_t at = 0; at < calls * count * 4; at += count * 4) {
      check(xrun_allreduce(comm_, in_ + at, out_ + at, count, XRUN_F32, XRUN_SUM, stream_));
    }
    expect("allreduces in a row", out_, XRUN_F32, calls * count, totals());
  }

  void managed_memory() {
    char* managed = allocate(Memory::managed, capacity_);
    allreduce(managed, managed, capacity_ / 4);
    allreduce(in_, managed, 1000);
  }

  void default_stream() { on_stream(nullptr); }
  void per_thread_stream() { on_stream(CU_STREAM_PER_THREAD); }

  void graph() {
    constexpr size_t count = 1000;
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    CUDA(cuStreamBeginCapture, stream_, CU_STREAM_CAPTURE_MODE_GLOBAL);
    const xrun_status status = xrun_allreduce(comm_, in_, out_, count, XRUN_F32, XRUN_SUM, stream_);
    CUDA(cuStreamEndCapture, stream_, &graph);
    check(status);
    CUDA(cuGraphInstantiateWithFlags, &executable, graph, 0);
    for (int replay = 0; replay < 3; ++replay) {
      upload(in_, XRUN_F32, count, values_of(rank_));
      CUDA(cuGraphLaunch, executable, stream_);
      expect("a graph's allreduce", out_, XRUN_F32, count, totals());
    }
    CUDA(cuGraphExecDestroy, executable);
    CUDA(cuGraphDestroy, graph);
    allreduce(in_, out_, count);
  }

  // The first wrong result since it was last asked. The calls go on, to keep the ranks in step.
  std::string take_mistake() { return std::exchange(mistake_, ""); }

 private:
  std::array<size_t, 2> block_sizes() const { return {5, capacity_ / 4 / ranks_ - 1}; }

  void on_stream(CUstream stream) {
    CUstream own = std::exchange(stream_, stream);
    allreduce(in_, out_, capacity_ / 4);
    allgather(in_, in_, block_sizes().back());
    reduce_scatter(in_, in_, block_sizes().back());
    stream_ = own;
  }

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
    // The routes may round an average differently.
    expect(std::string("allreduce ") + op_names[op], out, dtype, count, totals(dtype, op),
           op == XRUN_AVG ? 0.1 : 0);
  }

  void broadcast(char* in, char* out, size_t count) {
    const int root = ranks_ - 1;
    upload(in, XRUN_F32, count, values_of(rank_));
    check(xrun_broadcast(comm_, in, out, count, XRUN_F32, root, stream_));
    expect("broadcast", out, XRUN_F32, count, values_of(root));
  }

  void allgather(char* in, char* out, size_t count) {
    upload(in, XRUN_F32, count, values_of(rank_));
    check(xrun_allgather(comm_, in, out, count, XRUN_F32, stream_));
    for (int from = ranks_ - 1; from >= 0; --from) {
      expect("allgather", out + from * count * 4, XRUN_F32, count, values_of(from));
    }
  }

  void reduce_scatter(char* in, char* out, size_t count) {
    upload(in, XRUN_F32, count * ranks_, values_of(rank_));
    check(xrun_reduce_scatter(comm_, in, out, count, XRUN_F32, XRUN_SUM, stream_));
    expect("reduce_scatter", out, XRUN_F32, count,
           [&](size_t i) { return totals()(rank_ * count + i); });
  }

  void upload(char* buffer, xrun_dtype dtype, size_t count, const ValueAt& value_at) {
    ++uploads_;
    fill(sent_, dtype, count, value_at);
    CUDA(cuMemcpyHtoDAsync, address_of(buffer), sent_, count * elements::width(dtype), stream_);
  }

  void expect(const std::string& what, const char* buffer, xrun_dtype dtype, size_t count,
              const ValueAt& value_at, double tolerance = 0) {
    const size_t size = count * elements::width(dtype);
    CUDA(cuMemcpyDtoHAsync, received_, address_of(buffer), size, stream_);
    check(xrun_wait(comm_, stream_));
    fill(expected_.data(), dtype, count, value_at);
    if (std::memcmp(received_, expected_.data(), size) == 0) return;
    for (size_t i = 0; i < count && mistake_.empty(); ++i) {
      const double got = elements::get(received_, dtype, i);
      const double wanted = elements::get(expected_.data(), dtype, i);
      if (std::abs(got - wanted) <= tolerance) continue;
      char text[200];
      std::snprintf(text, sizeof text, "%s of %zu %s: element %zu is %g, not %g", what.c_str(),
                    count, dtype_names[dtype], i, got, wanted);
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
  std::string mistake_;
  char* in_ = allocate(Memory::device, capacity_);
  char* out_ = allocate(Memory::device, capacity_);
  char* sent_ = allocate(Memory::pinned, capacity_);
  char* received_ = allocate(Memory::pinned, capacity_);
};

}  // namespace

void check_results(Rank& rank, size_t max_size) {
  Results results(rank, std::min(max_size, large_size));
  bool all_right = true;
  const auto run = [&](const char* name, void (Results::*part)()) {
    (results.*part)();
    const std::string mistake = results.take_mistake();
    if (!mistake.empty()) std::printf("gpu-check: %s (%s)\n", mistake.c_str(), name);
    std::array<int, 1> right{mistake.empty()};
    rank.comm.allreduce(right, XRUN_MIN);
    all_right = all_right && right[0];
    if (rank.comm.rank() == 0) std::printf("%s: %s\n", right[0] ? "right" : "wrong", name);
  };
  const char* report = nullptr;
  check(xrun_gpu_report(rank.comm.get(), &report));
  if (rank.comm.rank() == 0) std::fputs(report, stdout);
  run("allreduce of every type and operation", &Results::allreduce_every_type);
  run("broadcast, allgather and reduce_scatter", &Results::other_collectives);
  run("the same in place", &Results::in_place);
  run("many calls in a row", &Results::calls_in_a_row);
  run("the default stream", &Results::default_stream);
  run("the per-thread stream", &Results::per_thread_stream);
  run("managed memory", &Results::managed_memory);
  if (rank.route == XRUN_ROUTE_NCCL) run("graph capture", &Results::graph);
  if (!all_right) throw WrongResults();
}

}  // namespace gpu_check
