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
constexpr size_t small_size = 256 << 10;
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

  // Says how the part went, and goes on whatever its results.
  void run(const char* name, void (Results::*part)()) {
    (this->*part)();
    if (!mistake_.empty()) std::printf("gpu-check: %s (%s)\n", mistake_.c_str(), name);
    int right = std::exchange(mistake_, "").empty();
    check(xrun_allreduce(comm_, &right, &right, 1, XRUN_I32, XRUN_MIN, nullptr));
    all_right_ = all_right_ && right;
    if (rank_ == 0) std::printf("%s: %s\n", right ? "right" : "wrong", name);
  }

  void conclude() const {
    if (!all_right_) throw WrongResults();
  }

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

  void graph() { in_a_graph(XRUN_F32, XRUN_SUM); }
  void f16_average_in_a_graph() { in_a_graph(XRUN_F16, XRUN_AVG); }

  // NCCL's own average scales each term first, which makes the smallest 0 for any number of ranks.
  // A sum in f16 would make the largest infinite.
  void f16_extremes() {
    constexpr size_t count = 1000;
    const ValueAt extremes = [](size_t i) { return i % 2 == 0 ? 0x1p-24 : 65504; };
    upload(in_, XRUN_F16, count, extremes);
    check(xrun_allreduce(comm_, in_, out_, count, XRUN_F16, XRUN_AVG, stream_));
    expect("allreduce avg", out_, XRUN_F16, count, extremes);
  }

  void large_averages() {
    for (const xrun_dtype dtype : {XRUN_F16, XRUN_BF16, XRUN_F32, XRUN_F64})
      allreduce(in_, in_, capacity_ / elements::width(dtype) - 3, dtype, XRUN_AVG);
  }

  void scattered_f16_averages() {
    for (const size_t count : {size_t{5}, capacity_ / 2 / ranks_ - 1}) {
      for (char* block : {out_, in_ + rank_ * count * 2, in_})
        reduce_scatter(in_, block, count, XRUN_F16, XRUN_AVG);
    }
  }

  void f16_averages() {
    for (char* out : {out_, in_}) allreduce(in_, out, capacity_ / 2 - 3, XRUN_F16, XRUN_AVG);
    scattered_f16_averages();
  }

 private:
  void in_a_graph(xrun_dtype dtype, xrun_op op) {
    constexpr size_t count = 1000;
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    allreduce(in_, out_, count, dtype, op);  // so that NCCL has connected
    CUDA(cuStreamBeginCapture, stream_, CU_STREAM_CAPTURE_MODE_GLOBAL);
    const xrun_status status = xrun_allreduce(comm_, in_, out_, count, dtype, op, stream_);
    CUDA(cuStreamEndCapture, stream_, &graph);
    check(status);
    CUDA(cuGraphInstantiateWithFlags, &executable, graph, 0);
    for (int replay = 0; replay < 3; ++replay) {
      upload(in_, dtype, count, values_of(rank_, dtype, op));
      CUDA(cuGraphLaunch, executable, stream_);
      expect("a graph's allreduce", out_, dtype, count, totals(dtype, op));
    }
    CUDA(cuGraphExecDestroy, executable);
    CUDA(cuGraphDestroy, graph);
    allreduce(in_, out_, count, dtype, op);
  }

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
    expect(std::string("allreduce ") + op_names[op], out, dtype, count, totals(dtype, op));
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

  void reduce_scatter(char* in, char* out, size_t count, xrun_dtype dtype = XRUN_F32,
                      xrun_op op = XRUN_SUM) {
    upload(in, dtype, count * ranks_, values_of(rank_, dtype, op));
    check(xrun_reduce_scatter(comm_, in, out, count, dtype, op, stream_));
    expect(std::string("reduce_scatter ") + op_names[op], out, dtype, count,
           [&](size_t i) { return totals(dtype, op)(rank_ * count + i); });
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

}  // namespace

void check_results(xrun_route route, size_t max_size) {
  Rank rank(route);
  Results results(rank, std::min(max_size, large_size));
  const char* report = nullptr;
  check(xrun_gpu_report(rank.comm.get(), &report));
  if (rank.comm.rank() == 0) std::fputs(report, stdout);
  results.run("allreduce of every type and operation", &Results::allreduce_every_type);
  results.run("broadcast, allgather and reduce_scatter", &Results::other_collectives);
  results.run("the same in place", &Results::in_place);
  results.run("many calls in a row", &Results::calls_in_a_row);
  results.run("the default stream", &Results::default_stream);
  results.run("the per-thread stream", &Results::per_thread_stream);
  if (route == XRUN_ROUTE_NCCL) results.run("graph capture", &Results::graph);
  results.conclude();
}

void check_averages(xrun_route route, size_t max_size) {
  Rank rank(route);
  // The stand-in driver interprets the kernels, which is slow.
  Results whole(rank, is_stand_in(rank.gpu_name) ? small_size : std::min(max_size, large_size));
  whole.run("averages by libxrun's kernels, not left to NCCL", &Results::f16_extremes);
  whole.run("large averages in place", &Results::large_averages);
  whole.run("f16 averages by reduce_scatter", &Results::scattered_f16_averages);

  setenv("XRUN_OPT_SEGMENT_BYTES", "20000", 1);  // several pieces, even of small_size
  Rank rank_with_small_pieces(route);
  Results pieces(rank_with_small_pieces, small_size);
  pieces.run("f16 averages in pieces", &Results::f16_averages);
  if (route == XRUN_ROUTE_NCCL)
    whole.run("an f16 average in a graph", &Results::f16_average_in_a_graph);
  whole.conclude();
  pieces.conclude();
}

void check_managed_memory(xrun_route route, size_t max_size) {
  Rank rank(route);
  Results results(rank, std::min(max_size, large_size));
  results.run("managed memory", &Results::managed_memory);
  results.conclude();
}

}  // namespace gpu_check
