// A rank of a scenario. It prints "done", or the error that it was given. Rank 1 is the odd one
// out.
#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <xrun/xrun.hpp>

#include <csignal>
#include <filesystem>

#include "cuda_calls.hpp"

constexpr size_t count = 1000;

inline void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

class Rank {
 public:
  Rank() {
    int gpus = 0;
    must(cuInit(0));
    must(cuDeviceGetCount(&gpus));
    gpu = comm.gpu() < 0 ? comm.local_rank() % gpus : comm.gpu() % gpus;
    use_gpu(gpu);
    stream = new_stream();
    values = {new_gpu_memory<float>(count), count};
    pinned_ = new_pinned_memory<float>(count);
  }

  bool is_odd() const { return comm.rank() == 1; }

  void upload() {
    std::fill_n(pinned_, count, static_cast<float>(comm.rank() + 1));
    queue_copy(values.data(), pinned_, values.size_bytes(), stream);
  }
  void reduce() { comm.allreduce(values, XRUN_SUM, stream); }
  void expect_sum() {
    queue_copy(pinned_, values.data(), values.size_bytes(), stream);
    comm.wait(stream);
    const int sum = comm.size() * (comm.size() + 1) / 2;
    require(std::count(pinned_, pinned_ + count, sum) == count, "wrong sum");
  }
  void sum() {
    upload();
    reduce();
    expect_sum();
  }

  // As a training loop does. Only an abort of NCCL can end this.
  void synchronise() {
    must(cuStreamSynchronize(stream));
    comm.wait(stream);
  }

  // The communicator must be none the worse for it.
  void expect_refusal(const std::function<void()>& call) {
    try {
      call();
    } catch (const xrun::Error& error) {
      require(error.status() == XRUN_ERROR_ARGUMENT, error.what());
      if (comm.rank() == 0) fmt::print("refused: {}\n", error.what());
      return;
    }
    require(false, "it was not refused");
  }

  CUgraph capture(const std::function<void()>& work) const { return ::capture(stream, work); }

  xrun::Communicator comm;
  int gpu = 0;
  CUstream stream = nullptr;
  std::span<float> values;

 private:
  float* pinned_ = nullptr;
};

inline void await_file(const char* name) {
  while (!std::filesystem::exists(name)) usleep(2000);
}

inline void make_file(const char* name) { std::fclose(std::fopen(name, "w")); }

// After one good call, the others make a second while rank 1 does `instead`.
inline std::function<void(Rank&)> second_call_but(const std::function<void(Rank&)>& instead) {
  return [instead](Rank& r) {
    r.sum();
    r.comm.barrier();
    r.is_odd() ? instead(r) : r.reduce();
    r.synchronise();
  };
}

// Gives the exit status.
inline int tell_outcome(const std::function<void()>& body) {
  signal(SIGTERM, SIG_IGN);  // so that every rank gets to tell its error
  try {
    body();
    fmt::print("done\n");
    return 0;
  } catch (const xrun::Error& error) {
    fmt::print("status {}: {}\n", int{error.status()}, error.what());
  } catch (const std::exception& error) {
    fmt::print("WRONG: {}\n", error.what());
  }
  return 1;
}

inline int play(const std::function<void(Rank&)>& scenario) {
  return tell_outcome([&] {
    Rank rank;
    scenario(rank);
  });
}
