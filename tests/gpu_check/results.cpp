// Whether the four basic collectives give the right numbers.
#include "checker.hpp"

namespace gpu_check {
namespace {

constexpr size_t small_size = 256 << 10;
class Results : public Checker {
 public:
  using Checker::Checker;

  void allreduce_every_type() {
    for (const xrun_dtype dtype : elements::all_dtypes) {
      for (const xrun_op op : elements::all_ops) allreduce(in_, out_, 1000, dtype, op);
      allreduce(in_, out_, 1, dtype);
      allreduce(in_, in_, capacity_ / elements::width(dtype) - 3, dtype);
    }
    for (const xrun_op op : elements::all_ops) allreduce(in_, out_, 1000, XRUN_I8, op);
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
    allreduce(in_, out_, count, dtype, op);  // so that NCCL has connected
    replay([&] { check(xrun_allreduce(comm_, in_, out_, count, dtype, op, stream_)); },
           [&] { upload(in_, dtype, count, values_of(rank_, dtype, op)); },
           [&] { expect("a graph's allreduce", out_, dtype, count, totals(dtype, op)); });
    allreduce(in_, out_, count, dtype, op);
  }

  void on_stream(CUstream stream) {
    CUstream own = std::exchange(stream_, stream);
    allreduce(in_, out_, capacity_ / 4);
    allgather(in_, in_, block_sizes().back());
    reduce_scatter(in_, in_, block_sizes().back());
    stream_ = own;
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
