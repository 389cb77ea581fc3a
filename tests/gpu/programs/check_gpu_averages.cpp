// Holds averages of floats on GPU memory against those on host memory, bit for bit. The values are
// such that NCCL's sum is the host's, so any difference comes from the division.
// usage: check_gpu_averages direct | graph | two-streams
#include <fmt/core.h>

#include <xrun/xrun.hpp>

#include <atomic>
#include <optional>
#include <vector>

#include "cuda_calls.hpp"
#include "support/elements.hpp"

namespace {

constexpr size_t count = 1500;
using Bytes = std::vector<char>;

void check(xrun_status status) {
  if (status != XRUN_OK) throw std::runtime_error(xrun_last_error());
}

double value_at(xrun_dtype dtype, int rank, size_t index) {
  constexpr double specials[] = {NAN, INFINITY, -INFINITY};
  const size_t kind = index % 100;
  if (kind < std::size(specials)) return rank == 0 ? specials[kind] : 1;
  // A plain sum of the first would overflow, and a scaled one would lose the second.
  if (dtype == XRUN_F16 && kind < 10) return 65504 - 32 * rank;
  if (dtype == XRUN_F16 && kind < 20) return std::ldexp(kind - 9 + rank, -24);
  const double number = static_cast<double>((index * 7 + rank * (index / 3)) % 61) - 20;
  const bool is_subnormal = kind < 30 && (dtype == XRUN_BF16 || dtype == XRUN_F32);
  return std::ldexp(number, is_subnormal ? -133 : static_cast<int>(index % 9) - 4);
}

// One average in place: an allreduce, or a reduce-scatter into one of the input's blocks.
class Average {
 public:
  Average(xrun_comm* comm, xrun_dtype dtype, std::optional<int> out_block, size_t first_value = 0)
      : comm_(comm),
        dtype_(dtype),
        scatters_(out_block),
        out_index_(out_block.value_or(0) * count),
        input_((scatters_ ? xrun_size(comm) : 1) * count * elements::width(dtype)),
        gpu_(new_gpu_memory(input_.size())) {
    for (size_t i = 0; i < input_.size() / elements::width(dtype); ++i)
      elements::set(input_.data(), dtype, i, value_at(dtype, xrun_rank(comm), first_value + i));
  }

  void upload(CUstream stream) { queue_copy(gpu_, input_.data(), input_.size(), stream); }
  void run(CUstream stream) { run_on(gpu_, stream); }

  void expect_the_hosts(CUstream stream) {
    Bytes from_gpu(input_.size());
    queue_copy(from_gpu.data(), gpu_, from_gpu.size(), stream);
    check(xrun_wait(comm_, stream));
    Bytes from_host = input_;
    run_on(from_host.data(), nullptr);
    for (size_t i = out_index_; i < out_index_ + count; ++i) {
      const double got = elements::get(from_gpu.data(), dtype_, i);
      const double wanted = elements::get(from_host.data(), dtype_, i);
      if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
      throw std::runtime_error(
          fmt::format("dtype {}: element {} is {}, not {}", int{dtype_}, i, got, wanted));
    }
  }

 private:
  void run_on(char* buffer, CUstream stream) {
    const auto collective = scatters_ ? xrun_reduce_scatter : xrun_allreduce;
    check(collective(comm_, buffer, buffer + out_index_ * elements::width(dtype_), count, dtype_,
                     XRUN_AVG, stream));
  }

  xrun_comm* comm_;
  xrun_dtype dtype_;
  bool scatters_;
  size_t out_index_;
  Bytes input_;
  char* gpu_;
};

void check_each_kind(xrun::Communicator& comm, bool in_a_graph) {
  CUstream stream = chosen_stream();
  comm.gpu_start();
  for (const xrun_dtype dtype : {XRUN_BF16, XRUN_F16, XRUN_F32, XRUN_F64}) {
    for (const std::optional<int> out_block : {std::optional<int>(), {0}, {comm.rank()}}) {
      Average average(comm.get(), dtype, out_block);
      CUgraphExec replay =
          in_a_graph ? instantiate(capture(stream, [&] { average.run(stream); })) : nullptr;
      for (int round = 0; round < (in_a_graph ? 2 : 1); ++round) {
        average.upload(stream);
        in_a_graph ? must(cuGraphLaunch(replay, stream)) : average.run(stream);
        average.expect_the_hosts(stream);
      }
      if (in_a_graph) must(cuGraphExecDestroy(replay));
    }
  }
}

// The first is held up until the second has been queued, and both need room for f32.
void check_two_streams(xrun::Communicator& comm) {
  Average averages[] = {{comm.get(), XRUN_F16, {}}, {comm.get(), XRUN_F16, {}, 50}};
  CUstream streams[] = {new_stream(), new_stream()};
  std::atomic<bool> queued = false;
  comm.gpu_start();
  const auto hold_up = [](void* flag) { static_cast<std::atomic<bool>*>(flag)->wait(false); };
  must(cuLaunchHostFunc(streams[0], hold_up, &queued));
  for (const int i : {0, 1}) {
    averages[i].upload(streams[i]);
    averages[i].run(streams[i]);
  }
  queued = true;
  queued.notify_all();
  for (const int i : {0, 1}) averages[i].expect_the_hosts(streams[i]);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc == 2 ? argv[1] : "";
  try {
    xrun::Communicator comm;
    use_gpu(comm.gpu());
    mode == "two-streams" ? check_two_streams(comm) : check_each_kind(comm, mode == "graph");
    fmt::print("done\n");
    return 0;
  } catch (const std::exception& error) {
    fmt::print("WRONG: {}\n", error.what());
    return 1;
  }
}
