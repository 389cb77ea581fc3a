// The program that gpu-check runs, on each rank.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "rank.hpp"

namespace gpu_check {
namespace {

namespace nccl = xrun::worker::nccl;

void describe_machine() {
  const std::string name = example::use_gpu(0, 0);
  int gpus = 0;
  int version = 0;
  CUDA(cuDeviceGetCount, &gpus);
  CUDA(cuDriverGetVersion, &version);
  std::printf("%d x %s, CUDA driver %d.%d\n", gpus, name.c_str(), version / 1000,
              version % 1000 / 10);
}

void describe_nccl() {
  const nccl::Library library = open_nccl();
  std::printf("%s from %s\n", nccl::version_text(library.version).c_str(), library.path.c_str());
}

bool is_nccl_shutting_down() {
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::getline(std::ifstream(thread.path() / "comm"), name);
    if (name == nccl::shutdown_thread_name) return true;
  }
  return false;
}

// xrun_finalize returns even if NCCL's shutdown hangs. It has then waited itself, but only briefly
// if another rank was late.
void await_nccl_shutdown() {
  for (int looks = 0; is_nccl_shutting_down(); ++looks) {
    if (looks == 300) throw std::runtime_error("NCCL's shutdown hangs");
    usleep(10'000);
  }
}

// The last rank dies or makes another call. For each that lives, a plain stream synchronise must
// return, libxrun must give the cause, and the communicator must close.
std::string survive(xrun_route route, bool kill) {
  std::signal(SIGTERM, SIG_IGN);
  Rank rank(route);
  constexpr size_t count = 1 << 18;
  char* buffer = allocate(Memory::device, count * 4);
  const auto allreduce = [&](size_t elements) {
    return xrun_allreduce(rank.comm.get(), buffer, buffer, elements, XRUN_I32, XRUN_SUM,
                          rank.stream);
  };
  check(allreduce(count));
  rank.comm.wait(rank.stream);
  xrun_status status = xrun_barrier(rank.comm.get());  // a slow rank may get the news here

  const bool odd = rank.comm.rank() == rank.comm.size() - 1;
  if (odd && kill) {
    usleep(200'000);  // until the others are waiting
    raise(SIGKILL);
  }
  if (status == XRUN_OK) status = allreduce(odd ? count / 2 : count);
  CUDA(cuStreamSynchronize, rank.stream);
  if (status == XRUN_OK) status = xrun_wait(rank.comm.get(), rank.stream);
  if (status == XRUN_OK) throw std::runtime_error("libxrun reported no error");
  if (status != (kill ? XRUN_ERROR_PEER_LEFT : XRUN_ERROR_MISMATCH)) check(status);
  return xrun_last_error();
}

void run(const std::string& step, xrun_route route, size_t max_size) {
  if (step == "bandwidth") return measure_bandwidth(route, max_size);
  if (step == "sums") return check_sums(route, max_size);
  if (step == "results") return check_results(route, max_size);
  if (step == "further") return check_further_collectives(route, max_size);
  if (step == "parts") return check_parts(route, max_size);
  if (step == "messages") return check_messages(route, max_size);
  if (step == "averages") return check_averages(route, max_size);
  if (step == "managed") return check_managed_memory(route, max_size);
  if (step != "kill" && step != "mismatch") throw std::invalid_argument("no such step: " + step);
  std::printf("told: %s\n", survive(route, step == "kill").c_str());
}

}  // namespace
}  // namespace gpu_check

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    if (argc == 1) {
      gpu_check::describe_machine();
    } else if (argc == 2 && std::string(argv[1]) == "nccl") {
      gpu_check::describe_nccl();
    } else if (argc == 4) {
      const xrun_route route = std::string(argv[2]) == "nccl" ? XRUN_ROUTE_NCCL : XRUN_ROUTE_STAGED;
      gpu_check::run(argv[1], route, std::stoull(argv[3]) << 20);
      gpu_check::await_nccl_shutdown();
    } else {
      throw std::invalid_argument("usage: gpu-check-rank [nccl | STEP nccl|staged MAX_MIB]");
    }
    return 0;
  } catch (const gpu_check::WrongResults&) {
    return 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpu-check: %s\n", error.what());
    return 1;
  }
}
