// The part of NCCL's interface that libxrun uses; check_gpu_abi.cpp checks it.
#pragma once

#include <array>
#include <cstddef>
#include <string>

#include "common/os/environment.hpp"

namespace xrun::worker::nccl {

using Result = int;
using Comm = struct OpaqueComm*;
using UniqueId = std::array<char, 128>;

inline constexpr Result success = 0;
inline constexpr Result in_progress = 7;
inline constexpr int no_color = -1;

// The first in which one thread may abort what another has begun.
inline constexpr int oldest_version = 21900;
// Earlier ones connect every algorithm as they start.
inline constexpr int first_to_connect_lazily = 22200;

inline constexpr const char* debug_hint = "; NCCL_DEBUG=INFO shows how far it gets";
// It outlives xrun_finalize if NCCL's shutdown does.
inline constexpr const char* shutdown_thread_name = "xrun-nccl-end";

// In the order of xrun_dtype and xrun_op.
inline constexpr int types[] = {6, 9, 7, 8, 2, 4, 1, 0};
inline constexpr int ops[] = {0, 4, 1, 3, 2};

// As 2.14 introduced it. Later ones read the size, and fill in their defaults.
struct Config {
  size_t size = sizeof(Config);
  unsigned magic = 0xcafebeef;
  unsigned version = 21400;
  int blocking = 0;
  int padding = 0;  // from 2.17 a field begins here, which `version` tells NCCL to ignore
};

struct Library {
  Result (*get_version)(int*) = nullptr;
  const char* (*get_error_string)(Result) = nullptr;
  const char* (*get_last_error)(Comm) = nullptr;
  Result (*get_unique_id)(UniqueId*) = nullptr;
  Result (*init)(Comm*, int ranks, UniqueId, int rank, Config*) = nullptr;
  Result (*split)(Comm, int color, int key, Comm* part, Config*) = nullptr;
  Result (*get_state)(Comm, Result*) = nullptr;
  Result (*count_ranks)(Comm, int*) = nullptr;
  Result (*abort)(Comm) = nullptr;
  Result (*finalize)(Comm) = nullptr;
  Result (*destroy)(Comm) = nullptr;
  Result (*allreduce)(const void* in, void* out, size_t count, int type, int op, Comm,
                      void* stream) = nullptr;
  Result (*broadcast)(const void* in, void* out, size_t count, int type, int root, Comm,
                      void* stream) = nullptr;
  Result (*allgather)(const void* in, void* out, size_t count, int type, Comm,
                      void* stream) = nullptr;
  Result (*reduce_scatter)(const void* in, void* out, size_t count, int type, int op, Comm,
                           void* stream) = nullptr;
  Result (*reduce)(const void* in, void* out, size_t count, int type, int op, int root, Comm,
                   void* stream) = nullptr;
  Result (*send)(const void* in, size_t count, int type, int peer, Comm, void* stream) = nullptr;
  Result (*receive)(void* out, size_t count, int type, int peer, Comm, void* stream) = nullptr;
  Result (*start_group)() = nullptr;
  Result (*end_group)() = nullptr;

  static void each_symbol(auto& m, const auto& visit) {
    visit("ncclGetVersion", m.get_version);
    visit("ncclGetErrorString", m.get_error_string);
    visit("ncclGetLastError", m.get_last_error);
    visit("ncclGetUniqueId", m.get_unique_id);
    visit("ncclCommInitRankConfig", m.init);
    visit("ncclCommSplit", m.split);
    visit("ncclCommGetAsyncError", m.get_state);
    visit("ncclCommCount", m.count_ranks);
    visit("ncclCommAbort", m.abort);
    visit("ncclCommFinalize", m.finalize);
    visit("ncclCommDestroy", m.destroy);
    visit("ncclAllReduce", m.allreduce);
    visit("ncclBroadcast", m.broadcast);
    visit("ncclAllGather", m.allgather);
    visit("ncclReduceScatter", m.reduce_scatter);
    visit("ncclReduce", m.reduce);
    visit("ncclSend", m.send);
    visit("ncclRecv", m.receive);
    visit("ncclGroupStart", m.start_group);
    visit("ncclGroupEnd", m.end_group);
  }

  Result state_of(Comm comm) const;

  int version = 0;
  std::string path;
};

// The file that the user names. Or else the copy that the process already has, the loader's, or a
// Python wheel's. Throws an Error with the reason.
Library open_library(const Environment& environment, int driver_version);

// "2.28.9"
std::string version_text(int version);

}  // namespace xrun::worker::nccl
