// One rank's end of the star, and what all entry points do with it.
#pragma once

#include "stand_in.hpp"

#include <cuda_runtime.h>
#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop
#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "neighbours.hpp"

// Never freed, so that a late use is caught.
struct ncclComm {
  stand_in::Hello hello{};
  bool blocking = true;
  CUcontext context = nullptr;
  CUdevice device = 0;
  CUevent last_collective = nullptr;
  int sockets[3] = {-1, -1, -1};  // to each hub
  stand_in::Neighbours neighbours;
  std::set<std::string> connected;  // algorithms
  int calls = 0;
  bool finalized = false;
  std::atomic<ncclResult_t> state = ncclSuccess;
  std::atomic<ncclResult_t> network_error = ncclSuccess;
  std::atomic<bool> gone = false;
  std::mutex enqueuing;
  std::mutex talking;
  std::shared_ptr<int> users = std::make_shared<int>();  // queued work and graphs hold copies
};

namespace stand_in {

inline std::mutex last_error_lock;
inline char last_error[256];

inline ncclResult_t fail(ncclResult_t result, const char* why) {
  const std::lock_guard lock(last_error_lock);
  std::snprintf(last_error, sizeof last_error, "%s", why);
  return result;
}

inline ncclComm& live(ncclComm_t comm) {
  if (comm && !comm->gone) return *comm;
  std::fputs("stand-in NCCL: use of a null, aborted or destroyed communicator\n", stderr);
  std::abort();
}

inline void trace(const ncclComm& comm, const char* event) {
  Dl_info self{};
  if (!knob("STAND_IN_NCCL_TRACE", 0) || !dladdr(last_error, &self)) return;
  std::fprintf(stderr, "stand-in NCCL: rank %d %s (%s)\n", comm.hello.rank, event, self.dli_fname);
}

// `call` is the number of the collective, if the fault concerns one.
inline bool has_fault(const ncclComm& comm, const char* kind, int call = 1) {
  const char* setting = std::getenv("STAND_IN_NCCL_FAULT");
  char wanted[16] = "";
  int rank = comm.hello.rank;
  int wanted_call = 1;
  if (setting) std::sscanf(setting, "%15[^:]:%d:%d", wanted, &rank, &wanted_call);
  return std::strcmp(wanted, kind) == 0 && rank == comm.hello.rank && wanted_call == call;
}

// A blocking communicator does the step now, and a non-blocking one a moment later.
inline ncclResult_t perform(ncclComm& comm, const std::function<ncclResult_t()>& step) {
  if (comm.blocking) return step();
  comm.state = ncclInProgress;
  std::thread([&comm, step = step]() mutable {
    std::this_thread::sleep_for(std::chrono::microseconds(delay_microseconds()));
    cuCtxSetCurrent(comm.context);
    const ncclResult_t result = step();
    step = nullptr;
    comm.state = result;
  }).detach();
  return ncclInProgress;
}

// Every rank's bytes, from a meeting of the hosts. Only an abort ends one that fails.
inline bool gather(ncclComm& comm, int subject, const void* own, void* all, size_t size) {
  const Request meeting{Collective::allgather, XRUN_U8, XRUN_SUM, subject, size};
  const int socket = comm.sockets[for_hosts];
  if (send_all(socket, &meeting, sizeof meeting) && send_all(socket, own, size) &&
      receive_all(socket, all, size * comm.hello.ranks))
    return true;
  comm.gone.wait(false);
  return false;
}

inline ncclResult_t require_ready(const ncclComm& comm) {
  if (comm.state != ncclInProgress) return comm.state;
  return fail(ncclInvalidArgument,
              "Attempt to use communicator before the previous operation returned ncclSuccess");
}

}  // namespace stand_in
