// NCCL's entry points, and one rank's end of the star.
#include "stand_in.hpp"

#include <cuda_runtime.h>
#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "neighbours.hpp"

using namespace stand_in;

// Never freed, so that a late use is caught.
struct ncclComm {
  Hello hello{};
  bool blocking = true;
  CUcontext context = nullptr;
  CUdevice device = 0;
  CUevent last_collective = nullptr;
  int sockets[2] = {-1, -1};  // to each hub
  Neighbours neighbours;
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

namespace {

// One hub serves the work on streams. At the other, hosts meet to connect an algorithm.
enum Hub { for_work, for_connecting };
using HubIds = std::array<HubId, 2>;
static_assert(sizeof(HubIds) <= sizeof(ncclUniqueId));

std::mutex last_error_lock;
char last_error[256];

ncclResult_t fail(ncclResult_t result, const char* why) {
  const std::lock_guard lock(last_error_lock);
  std::snprintf(last_error, sizeof last_error, "%s", why);
  return result;
}

ncclComm& live(ncclComm_t comm) {
  if (comm && !comm->gone) return *comm;
  std::fputs("stand-in NCCL: use of a null, aborted or destroyed communicator\n", stderr);
  std::abort();
}

void trace(const ncclComm& comm, const char* event) {
  Dl_info self{};
  if (!knob("STAND_IN_NCCL_TRACE", 0) || !dladdr(last_error, &self)) return;
  std::fprintf(stderr, "stand-in NCCL: rank %d %s (%s)\n", comm.hello.rank, event, self.dli_fname);
}

// `call` is the number of the collective, if the fault concerns one.
bool has_fault(const ncclComm& comm, const char* kind, int call = 1) {
  const char* setting = std::getenv("STAND_IN_NCCL_FAULT");
  char wanted[16] = "";
  int rank = comm.hello.rank;
  int wanted_call = 1;
  if (setting) std::sscanf(setting, "%15[^:]:%d:%d", wanted, &rank, &wanted_call);
  return std::strcmp(wanted, kind) == 0 && rank == comm.hello.rank && wanted_call == call;
}

// A blocking communicator does the step now, and a non-blocking one a moment later.
ncclResult_t perform(ncclComm& comm, const std::function<ncclResult_t()>& step) {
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

ncclResult_t join(ncclComm& comm, const HubIds& ids) {
  if (has_fault(comm, "fail-init")) return fail(ncclSystemError, "init was told to fail");
  if (has_fault(comm, "hang-init")) comm.gone.wait(false);
  for (const Hub hub : {for_work, for_connecting}) {
    if (comm.gone) return ncclInternalError;
    const HubId& id = ids[hub];
    const int socket = comm.sockets[hub];
    if (connect(socket, reinterpret_cast<const sockaddr*>(id.address), id.address_size) != 0)
      return fail(ncclSystemError, "socketStartConnect: Connect to the unique id's address failed");
    Hello hello = comm.hello;
    hello.magic = id.magic;
    Verdict verdict{};
    if (!send_all(socket, &hello, sizeof hello) || !receive_all(socket, &verdict, sizeof verdict))
      comm.gone.wait(false);
    if (verdict.refusal[0]) return fail(ncclInvalidUsage, verdict.refusal);
  }
  return ncclSuccess;
}

// NCCL's choice is subtler, but goes by the same things. NVLS cannot scale an average's terms.
const char* algorithm_for(const Request& request, int ranks) {
  if (request.collective != Collective::allreduce) return "ring";
  if (request.output_size(ranks) < (64 << 10)) return "tree";
  return request.op == XRUN_SUM ? "nvls" : "ring";
}

// From 2.22, the first call that uses an algorithm waits until every rank has made it.
ncclResult_t connect_algorithm(ncclComm& comm, const std::string& algorithm, bool hangs) {
  int version = 0;
  ncclGetVersion(&version);
  if (version < NCCL_VERSION(2, 22, 0) || !knob("NCCL_RUNTIME_CONNECT", 1) ||
      !comm.connected.insert(algorithm).second)
    return ncclSuccess;
  trace(comm, ("connect " + algorithm).c_str());
  const Request meeting{Collective::allreduce, XRUN_U8, XRUN_SUM, algorithm[0], 1};
  const int socket = comm.sockets[for_connecting];
  char byte = 0;
  if (!hangs && send_all(socket, &meeting, sizeof meeting) && send_all(socket, &byte, 1) &&
      receive_all(socket, &byte, 1))
    return ncclSuccess;
  comm.gone.wait(false);
  return ncclInternalError;
}

void await_users(const ncclComm& comm) {
  while (comm.users.use_count() > 1) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void end(ncclComm& comm) {
  const std::lock_guard lock(comm.enqueuing);
  comm.gone = true;
  comm.gone.notify_all();
  for (const int socket : comm.sockets) shutdown(socket, SHUT_RDWR);
}

ncclResult_t flush(ncclComm& comm) {
  await_users(comm);
  if (has_fault(comm, "hang-finalize")) comm.gone.wait(false);
  knob("STAND_IN_NCCL_FINALIZE_WAITS", 0) ? comm.neighbours.leave_and_await(comm.gone)
                                          : comm.neighbours.leave();
  return ncclSuccess;
}

ncclResult_t require_ready(const ncclComm& comm) {
  if (comm.state != ncclInProgress) return comm.state;
  return fail(ncclInvalidArgument,
              "Attempt to use communicator before the previous operation returned ncclSuccess");
}

// In the order of xrun_dtype and xrun_op.
constexpr ncclDataType_t types[] = {ncclFloat16, ncclBfloat16, ncclFloat32, ncclFloat64,
                                    ncclInt32,   ncclInt64,    ncclUint8};
constexpr ncclRedOp_t ops[] = {ncclSum, ncclAvg, ncclProd, ncclMin, ncclMax};

template <typename T, size_t size>
int position(const T (&list)[size], T value) {
  for (size_t i = 0; i < size; ++i) {
    if (list[i] == value) return i;
  }
  return -1;
}

// In place, the smaller buffer is the rank's own block of the larger.
bool overlap_wrongly(const char* in, size_t in_size, const char* out, size_t out_size, int rank) {
  if (in_size == 0 || in + in_size <= out || out + out_size <= in) return false;
  if (in_size == out_size) return in != out;
  return in_size < out_size ? in != out + rank * in_size : out != in + rank * out_size;
}

// NCCL runs a communicator's collectives in the order of their calls, whatever their streams.
ncclResult_t launch(ncclComm& comm, CUstream stream, const std::function<void()>& kernel) {
  const std::lock_guard lock(comm.enqueuing);
  CUstreamCaptureStatus capture{};
  CUresult result = comm.gone ? CUDA_ERROR_ILLEGAL_STATE : cuStreamIsCapturing(stream, &capture);
  if (!result && !capture) result = cuStreamWaitEvent(stream, comm.last_collective, 0);
  if (!result) result = stand_in_enqueue(stream, kernel);
  if (!result && !capture) result = cuEventRecord(comm.last_collective, stream);
  return result ? fail(ncclUnhandledCudaError, "cannot launch on the stream") : ncclSuccess;
}

ncclResult_t collective(const char* name, Collective kind, const void* in, void* out, size_t count,
                        ncclDataType_t type, ncclRedOp_t op, int root, ncclComm& comm,
                        CUstream stream) {
  trace(comm, name);
  if (const ncclResult_t state = require_ready(comm)) return state;
  const int rank = comm.hello.rank;
  const int ranks = comm.hello.ranks;
  CUcontext context = nullptr;
  if (CUdevice device = 0; cuCtxGetDevice(&device))
    return fail(ncclUnhandledCudaError, "no current context");
  CUstreamCaptureStatus capture{};
  if (cuStreamIsCapturing(stream, &capture) ||
      (!capture && (cuStreamGetCtx(stream, &context) || context != comm.context))) {
    return fail(ncclUnhandledCudaError, "the stream is not of the communicator's device");
  }
  if (comm.finalized || position(types, type) < 0 || position(ops, op) < 0 || root < 0 ||
      root >= ranks) {
    return fail(ncclInvalidArgument, "invalid communicator, type, operation or root");
  }
  const int call = ++comm.calls;
  if (has_fault(comm, "fail", call)) return fail(ncclSystemError, "the call was told to fail");
  if (count == 0) return ncclSuccess;

  const Request request{kind, static_cast<xrun_dtype>(position(types, type)),
                        static_cast<xrun_op>(position(ops, op)), root, count};
  const size_t in_size = request.input_size(rank, ranks);
  const size_t out_size = request.output_size(ranks);
  const char* input = stand_in_device_bytes(in, in_size, comm.device);
  char* output = stand_in_device_bytes(out, out_size, comm.device);
  if ((in_size > 0 && !input) || !output)
    return fail(ncclInvalidArgument,
                "a buffer is not within the memory of the communicator's device");
  if (overlap_wrongly(input, in_size, output, out_size, rank))
    return fail(ncclInvalidArgument, "the buffers overlap");

  const bool errs = has_fault(comm, "async", call);
  const bool hangs = errs || has_fault(comm, "hang", call);
  const bool corrupts = has_fault(comm, "corrupt", call);
  const bool lingers = has_fault(comm, "linger", call);
  const auto kernel = [=, &comm, user = comm.users] {
    const std::lock_guard lock(comm.talking);
    if (errs) comm.network_error = fail(ncclRemoteError, "the network was told to fail");
    const int socket = comm.sockets[for_work];
    if (hangs || !send_all(socket, &request, sizeof request) || !send_all(socket, input, in_size) ||
        !receive_all(socket, output, out_size)) {
      comm.gone.wait(false);
    }
    if (corrupts) output[out_size - 1] ^= 0x40;
    if (lingers) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1500));
      trace(comm, "lingered");
    }
  };
  return perform(comm, [=, &comm] {
    const ncclResult_t result = connect_algorithm(comm, algorithm_for(request, ranks),
                                                  has_fault(comm, "hang-connect", call));
    return result ? result : launch(comm, stream, kernel);
  });
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = knob("STAND_IN_NCCL_VERSION", NCCL_VERSION_CODE);
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  constexpr const char* texts[] = {"no error",
                                   "unhandled cuda error",
                                   "unhandled system error",
                                   "internal error",
                                   "invalid argument",
                                   "invalid usage",
                                   "remote process exited or there was a network error",
                                   "NCCL operation in progress"};
  return static_cast<size_t>(result) < std::size(texts) ? texts[result] : "unknown result code";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_error; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const auto& address = chosen_interface();
  if (!address) return fail(ncclInvalidUsage, "Bootstrap : no socket interface found");
  HubIds ids{};
  for (HubId& one : ids) {
    const auto hub = start_hub(*address);
    if (!hub) return fail(ncclSystemError, "cannot listen");
    one = *hub;
  }
  *id = {};
  std::memcpy(id->internal, &ids, sizeof ids);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* result, int ranks, ncclUniqueId unique_id, int rank,
                                    ncclConfig_t* config) {
  *result = nullptr;
  if (config && (config->size < offsetof(ncclConfig_t, blocking) + sizeof(int) ||
                 config->magic != 0xcafebeef)) {
    return fail(ncclInvalidArgument,
                "ncclConfig_t argument not initialized via NCCL_CONFIG_INITIALIZER");
  }
  // The version says which fields are there to be read.
  if (config && config->version >= NCCL_VERSION(2, 17, 0) &&
      config->size < offsetof(ncclConfig_t, maxCTAs) + sizeof(int)) {
    return fail(ncclInvalidArgument, "the config is too short for its version");
  }
  const bool says_blocking = config && config->version >= NCCL_VERSION(2, 14, 0) &&
                             config->blocking != NCCL_CONFIG_UNDEF_INT;
  const int blocking = knob("NCCL_COMM_BLOCKING", says_blocking ? config->blocking : 1);
  if (blocking != 0 && blocking != 1)
    return fail(ncclInvalidArgument, "Invalid config blocking attribute value");
  if (rank < 0 || rank >= ranks) return fail(ncclInvalidArgument, "Invalid rank requested");
  if (!chosen_interface()) return fail(ncclInvalidUsage, "Bootstrap : no socket interface found");

  HubIds ids{};
  std::memcpy(&ids, unique_id.internal, sizeof ids);
  const HubId& id = ids[for_work];
  auto made = std::make_unique<ncclComm>();
  made->hello = {id.magic, this_process(), rank, ranks};
  made->blocking = blocking;
  if (cuCtxGetDevice(&made->device) || cuCtxGetCurrent(&made->context) ||
      cuEventCreate(&made->last_collective, 0) ||
      cuDeviceGetPCIBusId(made->hello.bus_id, sizeof made->hello.bus_id, made->device)) {
    return fail(ncclUnhandledCudaError, "no current context");
  }
  ncclComm& comm = *(*result = made.release());
  const char* host = std::getenv("NCCL_HOSTID");
  std::snprintf(comm.hello.host, sizeof comm.hello.host, "%s", host ? host : host_name().c_str());
  for (int& to_hub : comm.sockets) {
    to_hub = socket(reinterpret_cast<const sockaddr*>(id.address)->sa_family,
                    SOCK_STREAM | SOCK_CLOEXEC, 0);
    send_promptly(to_hub);
  }
  comm.neighbours.join(comm.hello);
  trace(comm, "init");
  return perform(comm, [&comm, ids] { return join(comm, ids); });
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  return ncclCommInitRankConfig(comm, ranks, id, rank, nullptr);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  *state = live(comm).state;
  if (*state == ncclSuccess) *state = comm->network_error;
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  if (const ncclResult_t state = require_ready(live(comm))) return state;
  *count = comm->hello.ranks;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (!comm) return ncclSuccess;
  trace(live(comm), "abort");
  end(*comm);
  while (has_fault(*comm, "hang-abort")) std::this_thread::sleep_for(std::chrono::hours(1));
  await_users(*comm);
  comm->neighbours.leave_and_await();
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  trace(live(comm), "finalize");
  if (const ncclResult_t state = require_ready(*comm)) return state;
  comm->finalized = true;
  return perform(*comm, [comm] { return flush(*comm); });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (!comm) return ncclSuccess;
  trace(live(comm), "destroy");
  if (const ncclResult_t state = require_ready(*comm)) return state;
  await_users(*comm);
  end(*comm);
  comm->neighbours.leave_and_await();
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* in, void* out, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return collective("allreduce", Collective::allreduce, in, out, count, type, op, 0, live(comm),
                    stream);
}

ncclResult_t ncclBroadcast(const void* in, void* out, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return collective("broadcast", Collective::broadcast, in, out, count, type, ncclSum, root,
                    live(comm), stream);
}

ncclResult_t ncclAllGather(const void* in, void* out, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return collective("allgather", Collective::allgather, in, out, count, type, ncclSum, 0,
                    live(comm), stream);
}

ncclResult_t ncclReduceScatter(const void* in, void* out, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return collective("reduce_scatter", Collective::reduce_scatter, in, out, count, type, op, 0,
                    live(comm), stream);
}
