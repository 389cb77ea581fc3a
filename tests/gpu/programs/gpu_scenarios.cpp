// Uses and misuses the GPU collectives. usage: gpu_scenarios SCENARIO
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <map>
#include <thread>
#include <vector>

#include "scenario.hpp"

namespace {

void report(Rank& r) {
  r.expect_refusal([&] { r.comm.gpu_report(); });
  r.comm.gpu_start();
  r.comm.gpu_start();
  r.sum();
  r.expect_refusal([&] { r.comm.gpu_describe(r.comm.size()); });
  if (r.comm.rank() != 0) return;
  for (int rank = 0; rank < r.comm.size(); ++rank) {
    const xrun_gpu_info info = r.comm.gpu_describe(rank);
    fmt::print("info {} route {} access {} {} {}\n", rank, int{info.route}, int{info.peer_access},
               info.bus_id, info.uuid);
  }
  fmt::print("{}", r.comm.gpu_report());
}

void misplace_buffers(Rank& r) {
  std::vector<float> host(count);
  use_gpu(r.gpu + 1);
  const std::span<float> foreign(new_gpu_memory<float>(count), count);
  CUstream foreign_stream = new_stream();
  r.expect_refusal([&] { r.comm.allreduce(host, r.values); });
  r.expect_refusal([&] { r.comm.allreduce(r.values, host); });
  r.expect_refusal([&] { r.comm.allreduce(r.values, foreign); });
  r.expect_refusal([&] { r.comm.allreduce(foreign); });
  r.expect_refusal([&] { r.comm.allreduce(r.values, XRUN_SUM, foreign_stream); });
  use_gpu(r.gpu);
  r.sum();
  r.expect_refusal([&] { r.comm.allreduce(foreign); });
  r.sum();
}

void use_other_contexts(Rank& r) {
  r.upload();
  use_gpu(r.gpu + 1);
  CUcontext before = nullptr;
  CUcontext after = nullptr;
  must(cuCtxGetCurrent(&before));
  r.reduce();
  must(cuCtxGetCurrent(&after));
  require(before == after, "the current context was changed");
  use_gpu(r.gpu);
  r.expect_sum();
  r.upload();
  std::thread([&] { r.reduce(); }).join();  // which has no context at all
  r.expect_sum();
}

void reduce_pinned(Rank& r) {
  const std::span<float> pinned(new_pinned_memory<float>(count), count);
  r.upload();
  queue_copy(pinned.data(), r.values.data(), pinned.size_bytes(), r.stream);
  r.comm.allreduce(pinned, XRUN_MAX, r.stream);
  require(pinned.back() == static_cast<float>(r.comm.size()), "the copy was not waited for");
}

void replay_graph(Rank& r) {
  must(cuGraphDestroy(r.capture([&] { r.expect_refusal([&] { r.reduce(); }); })));
  r.sum();
  // The others capture only afterwards, so a comparison of calls would never end. Work that is
  // still queued gives the watcher events to query meanwhile.
  r.reduce();
  if (!r.is_odd()) await_file("captured");
  CUgraph graph = r.capture([&] {
    r.reduce();
    r.expect_refusal([&] { r.comm.wait(r.stream); });
    usleep(100'000);
  });
  if (r.is_odd()) make_file("captured");
  CUgraphExec replay = instantiate(graph);
  for (int round = 0; round < 3; ++round) {
    r.upload();
    must(cuGraphLaunch(replay, r.stream));
    r.expect_sum();
  }
  r.sum();
  must(cuGraphExecDestroy(replay));
}

// Rank 1 begins only when the others have queued everything.
void run_ahead(Rank& r) {
  r.sum();
  if (r.is_odd()) await_file("queued");
  r.upload();
  r.reduce();
  for (int round = 0; round < 20; ++round) r.comm.allreduce(r.values, XRUN_MAX, r.stream);
  if (r.comm.rank() == 0) make_file("queued");
  r.comm.barrier();
  r.expect_sum();
}

void use_two_communicators(Rank& r) {
  Rank second;
  r.sum();
  second.sum();
  const pid_t child = fork();
  if (child == 0)
    _exit(xrun_barrier(r.comm.get()) == XRUN_ERROR_ARGUMENT ? xrun_finalize(r.comm.get()) : 1);
  int status = -1;
  waitpid(child, &status, 0);
  require(status == 0, "the forked child failed");
  r.sum();
}

// NCCL has another algorithm for it than for Rank::reduce.
void reduce_much(Rank& r, std::span<float> much) { r.comm.allreduce(much, XRUN_SUM, r.stream); }

std::span<float> allocate_much() { return {new_gpu_memory<float>(100 * count), 100 * count}; }

// Rank 1 does `first` before it uses a second algorithm.
std::function<void(Rank&)> second_algorithm(bool captured, const std::function<void()>& first) {
  return [=](Rank& r) {
    const std::span<float> much = allocate_much();
    r.sum();
    if (r.is_odd()) first();
    if (captured) {
      must(cuGraphDestroy(r.capture([&] { reduce_much(r, much); })));
    } else {
      reduce_much(r, much);
    }
    r.synchronise();
  };
}

void be_late() { sleep(3); }

// Rank 1 finalizes only once the others have. With `outlive`, they wait for that before they exit.
std::function<void(Rank&)> save_checkpoint(bool outlive) {
  return [outlive](Rank& r) {
    r.sum();
    const int rank = r.comm.rank();
    const int ranks = r.comm.size();
    const auto file_of = [](int of) { return fmt::format("finalized{}", of); };
    for (int other = 0; r.is_odd() && other < ranks; ++other) {
      if (other != rank) await_file(file_of(other).c_str());
    }
    r.expect_sum();
    const auto start = std::chrono::steady_clock::now();
    std::ignore = xrun::Communicator(std::move(r.comm));
    require(std::chrono::steady_clock::now() - start < std::chrono::seconds(9),
            "xrun_finalize waited until it gave up on NCCL");
    make_file(file_of(rank).c_str());
    if (outlive) await_file(file_of(1).c_str());
  };
}

// With STAND_IN_NCCL_FAULT=hang, this blocks other threads' queries until NCCL is aborted.
void free_amid_work(Rank& r) {
  const std::span<float> much = allocate_much();
  r.reduce();
  must(cuMemFree(address(much.data())));
  r.synchronise();
}

void wait_for_replay(Rank& r) {
  r.sum();
  CUgraphExec replay = instantiate(r.capture([&] { r.reduce(); }));
  must(cuGraphLaunch(replay, r.stream));
  must(cuGraphExecDestroy(replay));
  r.comm.wait(r.stream);
}

// With STAND_IN_NCCL_FAULT=hang, rank 1 does this while every rank's work is queued.
std::function<void(Rank&)> amid_work(const std::function<void(Rank&)>& action) {
  return [action](Rank& r) {
    r.reduce();
    r.comm.barrier();
    if (r.is_odd()) action(r);
    r.synchronise();
  };
}

void only_finalize() {
  const auto check = [](xrun_status status) {
    if (status != XRUN_OK) throw xrun::Error(status, xrun_last_error());
  };
  xrun_comm* comm = nullptr;
  check(xrun_init(nullptr, &comm));
  use_gpu(xrun_gpu(comm));
  auto* values = new_gpu_memory<float>(count);
  check(xrun_allreduce(comm, values, values, count, XRUN_F32, XRUN_SUM, nullptr));
  must(cuStreamSynchronize(nullptr));
  check(xrun_finalize(comm));
}

const std::map<std::string, std::function<void(Rank&)>> scenarios = {
    {"sum", &Rank::sum},
    {"report", report},
    {"misplace", misplace_buffers},
    {"contexts", use_other_contexts},
    {"per-thread",
     [](Rank& r) {
       r.stream = CU_STREAM_PER_THREAD;
       for (int round = 0; round < 5; ++round) r.sum();
     }},
    {"pinned", reduce_pinned},
    {"graph", replay_graph},
    {"staged-graph",
     [](Rank& r) {
       r.sum();
       must(cuGraphDestroy(r.capture([&] { r.expect_refusal([&] { r.reduce(); }); })));
       r.sum();
     }},
    {"per-thread-graph",
     [](Rank& r) {
       r.stream = CU_STREAM_PER_THREAD;
       replay_graph(r);
     }},
    {"keep-graph",
     [](Rank& r) {
       r.sum();
       r.capture([&] { r.reduce(); });
     }},
    {"average",
     [](Rank& r) {
       r.comm.allreduce(allocate_much(), XRUN_AVG, r.stream);
       r.synchronise();
     }},
    {"second-algorithm", second_algorithm(false, [] {})},
    {"second-algorithm-late", second_algorithm(false, be_late)},
    {"capture-late", second_algorithm(true, be_late)},
    {"capture-never", second_algorithm(true, pause)},
    {"capture-leave", second_algorithm(true, [] { _exit(0); })},
    {"checkpoint", save_checkpoint(false)},
    {"checkpoint-outlived", save_checkpoint(true)},
    {"free-amid-work", free_amid_work},
    {"wait-for-replay", wait_for_replay},
    {"leave-after-replay",
     [](Rank& r) {
       wait_for_replay(r);
       if (r.comm.rank() == 2) _exit(0);
       usleep(200'000);  // so that rank 2 has left
     }},
    {"run-ahead", run_ahead},
    {"two", use_two_communicators},
    {"leave-queued", &Rank::reduce},
    {"loaded-nccl",
     [](Rank& r) {
       require(dlopen(std::getenv("OWN_NCCL"), RTLD_NOW | RTLD_LOCAL) != nullptr, "cannot load");
       r.sum();
     }},
    {"synchronise", second_call_but(&Rank::reduce)},
    {"other-count",
     second_call_but([](Rank& r) { r.comm.allreduce(r.values.first(999), XRUN_SUM, r.stream); })},
    {"host-memory", second_call_but([](Rank& r) { r.comm.allreduce(std::vector<float>(count)); })},
    {"skip", second_call_but([](Rank&) { pause(); })},
    {"leave", second_call_but([](Rank&) { _exit(0); })},
    {"abort-amid-work", amid_work([](Rank& r) { r.comm.abort("the loss is NaN"); })},
    {"leave-amid-work", amid_work([](Rank&) { _exit(0); })},
    {"die-amid-work", amid_work([](Rank&) { raise(SIGKILL); })},
};

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argc == 2 ? argv[1] : "";
  if (name == "only-finalize") return tell_outcome(only_finalize);
  return play(scenarios.at(name));
}
