// Allreduce from the smallest size to the largest: whether it is right, and its time beside a
// yardstick, which is direct NCCL or copies to and from pinned memory.
#include <nccl.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <vector>

#include "rank.hpp"

#define NCCL(function) \
  reinterpret_cast<decltype(&(function))>(example::find_symbol(open_nccl().path.c_str(), #function))

namespace gpu_check {
namespace {

constexpr size_t mebibyte = 1 << 20;

struct Column {
  const char* title;
  std::function<void(size_t size)> enqueue;
  bool is_yardstick = false;
  xrun::Communicator* comm = nullptr;  // for libxrun's columns
};

struct Target {
  int percent;
  size_t from_size;
};

void check_nccl(ncclResult_t result) {
  if (result != ncclSuccess)
    throw std::runtime_error(std::string("direct NCCL: ") + NCCL(ncclGetErrorString)(result));
}

std::string size_text(size_t size) {
  constexpr const char* units[] = {" B", " KiB", " MiB", " GiB"};
  int unit = 0;
  for (; unit < 3 && size % 1024 == 0; ++unit) size /= 1024;
  return std::to_string(size) + units[unit];
}

std::vector<size_t> sizes_up_to(size_t max_size) {
  std::vector<size_t> sizes;
  for (size_t size = 8; size < max_size; size *= size < mebibyte / 4 ? 8 : 4) sizes.push_back(size);
  sizes.push_back(max_size);
  return sizes;
}

Rank rank_that_checks(const char* mode, xrun_route route) {
  setenv("XRUN_OPT_CHECK_CALLS", mode, 1);
  return Rank(route);
}

class Bench {
 public:
  Bench(xrun_route route, size_t max_size)
      : checked_(rank_that_checks("first", route)),
        deferred_(rank_that_checks("deferred", route)),
        max_size_(max_size) {
    CUDA(cuMemsetD8Async, address_of(in_), input_byte, max_size, stream_);
  }

  void check_sums() {
    for (const size_t size : sizes_up_to(max_size_)) {
      check_sum(libxrun("checked", checked_), size);
      check_sum(libxrun("deferred", deferred_), size);
    }
  }

  void against_nccl() {
    ncclUniqueId id{};
    if (comm_.rank() == 0) check_nccl(NCCL(ncclGetUniqueId)(&id));
    check(xrun_broadcast(comm_.get(), &id, &id, sizeof id, XRUN_U8, 0, nullptr));
    ncclComm_t nccl = nullptr;
    check_nccl(NCCL(ncclCommInitRank)(&nccl, comm_.size(), id, comm_.rank()));
    const auto direct = [&, allreduce = NCCL(ncclAllReduce)](size_t size) {
      check_nccl(allreduce(in_, out_, size / 4, ncclFloat32, ncclSum, nccl, stream_));
    };
    // The 97% is a guess. Recent NCCLs start a thread for each call on a non-blocking communicator,
    // which should show in short calls.
    tabulate({libxrun("checked", checked_),
              libxrun("deferred", deferred_),
              {"ncclAllReduce", direct, true}},
             {97, mebibyte});
    check_nccl(NCCL(ncclCommDestroy)(nccl));
  }

  void against_copies() {
    const auto down = [&](size_t size) {
      CUDA(cuMemcpyDtoHAsync, pinned_, address_of(in_), size, stream_);
    };
    const auto up = [&](size_t size) {
      CUDA(cuMemcpyHtoDAsync, address_of(out_), pinned_, size, stream_);
    };
    const auto on_host = [&](size_t size) {
      check(xrun_allreduce(comm_.get(), pinned_, pinned_, size / 4, XRUN_F32, XRUN_SUM, nullptr));
    };
    // The 80% is a guess. Each rank reduces on one core, which is slower than a recent PCIe link.
    tabulate({libxrun("checked", checked_),
              libxrun("deferred", deferred_),
              {"copy to host", down, true},
              {"copy to GPU", up, true},
              {"host allreduce", on_host}},
             {80, std::min(64 * mebibyte, max_size_)});
  }

 private:
  static constexpr unsigned char input_byte = 0x3c;
  static constexpr float input_value = 0x1.787878p-7F;  // four of those bytes

  Column libxrun(const char* title, Rank& rank) {
    const auto enqueue = [&](size_t size) {
      check(xrun_allreduce(rank.comm.get(), in_, out_, size / 4, XRUN_F32, XRUN_SUM, stream_));
    };
    return {title, enqueue, false, &rank.comm};
  }

  // Seconds for each call, on the slowest rank. All ranks get the same figure.
  double time(const Column& column, size_t size, int calls) {
    CUDA(cuStreamSynchronize, stream_);
    comm_.barrier();
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) column.enqueue(size);
    CUDA(cuStreamSynchronize, stream_);
    std::array seconds{
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()};
    if (column.comm) column.comm->wait(stream_);
    comm_.allreduce(seconds, XRUN_MAX);
    return seconds[0] / calls;
  }

  void check_sum(const Column& column, size_t size) {
    CUDA(cuMemsetD8Async, address_of(out_), 0, size, stream_);
    column.enqueue(size);
    CUDA(cuMemcpyDtoHAsync, pinned_, address_of(out_), size, stream_);
    column.comm->wait(stream_);
    const float sum = input_value * comm_.size();
    const auto* values = reinterpret_cast<const float*>(pinned_);
    std::array<int, 1> right{std::all_of(values, values + size / 4, [&](float value) {
      return std::abs(value - sum) <= sum * 1e-5F;
    })};
    if (!right[0])
      std::printf("gpu-check: a wrong sum at %s, %s\n", size_text(size).c_str(), column.title);
    comm_.allreduce(right, XRUN_MIN);  // or the others would blame a rank that left
    if (!right[0]) throw WrongResults();
  }

  // The median of rounds in which the columns take turns, so that drift hits them alike.
  std::vector<double> time_row(const std::vector<Column>& columns, size_t size) {
    // Ranks that share a GPU wait for their time slices, so precise figures would be wasted.
    const double turn_seconds = stand_in_ ? 0.001 : checked_.shares_gpu() ? 0.02 : 0.1;
    std::vector<int> calls;
    for (const Column& column : columns) {
      double seconds = time(column, size, 1);
      if (seconds < 0.5) seconds = time(column, size, 1);  // the first may have made connections
      calls.push_back(static_cast<int>(std::clamp(turn_seconds / seconds, 1.0, 1000.0)));
    }
    std::vector<std::vector<double>> samples(columns.size());
    double spent = 0;
    for (int round = 0; round < 3 || (round < 9 && spent < 60 * turn_seconds && !stand_in_);
         ++round) {
      for (size_t i = 0; i < columns.size(); ++i) {
        spent += samples[i].emplace_back(time(columns[i], size, calls[i])) * calls[i];
      }
    }
    std::vector<double> medians;
    for (std::vector<double>& times : samples) {
      std::sort(times.begin(), times.end());
      medians.push_back(times[times.size() / 2]);
    }
    return medians;
  }

  // The second column is judged, against the slower yardstick.
  void tabulate(const std::vector<Column>& columns, Target target) {
    say("f32 sums on %d ranks: microseconds for each call, and GB/s of one rank's buffer\n",
        comm_.size());
    if (stand_in_)
      say("%s\n", "STAND-INS: these figures time an imitation on the CPU, and mean nothing");
    say("%8s", "size");
    for (const Column& column : columns) say("%20s", column.title);
    say("%20s\n", "deferred/yardstick");
    std::pair<double, size_t> worst{INFINITY, 0};
    for (const size_t size : sizes_up_to(max_size_)) {
      const std::vector<double> seconds = time_row(columns, size);
      double yardstick = 0;
      say("%8s", size_text(size).c_str());
      for (size_t i = 0; i < columns.size(); ++i) {
        say("%12.1f %7.2f", seconds[i] * 1e6, size / seconds[i] / 1e9);
        if (columns[i].is_yardstick) yardstick = std::max(yardstick, seconds[i]);
      }
      const double percent = std::floor(1000 * yardstick / seconds[1]) / 10;
      say("%19.1f%%\n", percent);
      if (size >= target.from_size) worst = std::min(worst, {percent, size});
    }
    say("target %s: %d%% from %s up; the worst is %.1f%%, at %s\n",
        worst.first >= target.percent ? "met" : "missed", target.percent,
        size_text(target.from_size).c_str(), worst.first, size_text(worst.second).c_str());
  }

  void say(const char* format, auto... values) const {
    if (comm_.rank() == 0) std::printf(format, values...);
  }

  Rank checked_;
  Rank deferred_;
  size_t max_size_;
  xrun::Communicator& comm_ = checked_.comm;
  CUstream stream_ = checked_.stream;
  bool stand_in_ = is_stand_in(checked_.gpu_name);
  char* in_ = allocate(Memory::device, max_size_);
  char* out_ = allocate(Memory::device, max_size_);
  char* pinned_ = allocate(Memory::pinned, max_size_);
};

}  // namespace

void check_sums(xrun_route route, size_t max_size) { Bench(route, max_size).check_sums(); }

void measure_bandwidth(xrun_route route, size_t max_size) {
  Bench bench(route, max_size);
  route == XRUN_ROUTE_NCCL ? bench.against_nccl() : bench.against_copies();
}

}  // namespace gpu_check
