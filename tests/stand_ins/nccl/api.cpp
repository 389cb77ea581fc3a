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
#include <vector>

#include "neighbours.hpp"
#include "support/elements.hpp"

using namespace stand_in;

// Never freed, so that a late use is caught.
struct ncclComm {
  Hello hello{};
  bool blocking = true;
  CUcontext context = nullptr;
  CUdevice device = 0;
  CUevent last_collective = nullptr;
  int sockets[3] = {-1, -1, -1};  // to each hub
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

using HubIds = std::array<HubId, 3>;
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
  for (const Hub hub : {for_collectives, for_transfers, for_hosts}) {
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
const char* algorithm_for(const Request& request) {
  if (request.collective != Collective::allreduce) return "ring";
  if (request.output_size(0, 1) < (64 << 10)) return "tree";
  return request.op == XRUN_SUM ? "nvls" : "ring";
}

// Every rank's bytes, from a meeting of the hosts. Only an abort ends one that fails.
bool gather(ncclComm& comm, int subject, const void* own, void* all, size_t size) {
  const Request meeting{Collective::allgather, XRUN_U8, XRUN_SUM, subject, size};
  const int socket = comm.sockets[for_hosts];
  if (send_all(socket, &meeting, sizeof meeting) && send_all(socket, own, size) &&
      receive_all(socket, all, size * comm.hello.ranks))
    return true;
  comm.gone.wait(false);
  return false;
}

// From 2.22, the first call that uses an algorithm waits until every rank has made it.
ncclResult_t connect_algorithm(ncclComm& comm, const std::string& algorithm, bool hangs) {
  int version = 0;
  ncclGetVersion(&version);
  if (version < NCCL_VERSION(2, 22, 0) || !knob("NCCL_RUNTIME_CONNECT", 1) ||
      !comm.connected.insert(algorithm).second)
    return ncclSuccess;
  trace(comm, ("connect " + algorithm).c_str());
  if (hangs) comm.gone.wait(false);
  std::string all(comm.hello.ranks, '\0');
  return !hangs && gather(comm, algorithm[0], "", all.data(), 1) ? ncclSuccess : ncclInternalError;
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
                                    ncclInt32,   ncclInt64,    ncclUint8,   ncclInt8};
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
  if (in_size == 0 || out_size == 0 || in + in_size <= out || out + out_size <= in) return false;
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

struct Queued {
  std::string algorithm;
  bool hangs_as_it_connects;
  std::function<void()> kernel;
};

// What a thread has called since its outermost ncclGroupStart.
struct Group {
  int depth = 0;
  ncclComm* comm = nullptr;
  CUstream stream = nullptr;
  std::vector<Queued> collectives;
  std::vector<std::pair<Transfer, char*>> transfers;
};
thread_local Group group;

void make_transfers(ncclComm& comm, const Group& calls) {
  const int socket = comm.sockets[for_transfers];
  const size_t count = calls.transfers.size();
  bool is_fine = !has_fault(comm, "hang-send") && send_all(socket, &count, sizeof count);
  for (const auto& [transfer, bytes] : calls.transfers) {
    is_fine = is_fine && send_all(socket, &transfer, sizeof transfer) &&
              (!transfer.is_send || send_all(socket, bytes, transfer.size));
  }
  for (const auto& [transfer, bytes] : calls.transfers)
    is_fine = is_fine && (transfer.is_send || receive_all(socket, bytes, transfer.size));
  if (char last = 0; !is_fine || !receive_all(socket, &last, 1)) comm.gone.wait(false);
}

ncclResult_t launch_group() {
  if (group.depth > 0) return ncclSuccess;
  const Group calls = std::exchange(group, {});
  if (calls.collectives.empty() && calls.transfers.empty()) return ncclSuccess;
  ncclComm& comm = *calls.comm;
  trace(comm, "launch");
  return perform(comm, [calls, &comm] {
    for (const auto& [algorithm, hangs, kernel] : calls.collectives) {
      if (const ncclResult_t result = connect_algorithm(comm, algorithm, hangs)) return result;
    }
    return launch(comm, calls.stream, [calls, &comm, user = comm.users] {
      const std::lock_guard lock(comm.talking);
      for (const Queued& each : calls.collectives) each.kernel();
      if (!calls.transfers.empty()) make_transfers(comm, calls);
    });
  });
}

// What every call on a stream must satisfy.
ncclResult_t admit(const char* name, ncclComm& comm, ncclDataType_t type, int rank,
                   CUstream stream) {
  trace(comm, name);
  if (const ncclResult_t state = require_ready(comm)) return state;
  CUcontext context = nullptr;
  if (CUdevice device = 0; cuCtxGetDevice(&device))
    return fail(ncclUnhandledCudaError, "no current context");
  CUstreamCaptureStatus capture{};
  if (cuStreamIsCapturing(stream, &capture) ||
      (!capture && (cuStreamGetCtx(stream, &context) || context != comm.context))) {
    return fail(ncclUnhandledCudaError, "the stream is not of the communicator's device");
  }
  if (comm.finalized || position(types, type) < 0 || rank < 0 || rank >= comm.hello.ranks)
    return fail(ncclInvalidArgument, "invalid communicator, type, root or peer");
  const bool is_first = group.collectives.empty() && group.transfers.empty();
  if (!is_first && (group.comm != &comm || group.stream != stream))
    return fail(ncclInvalidUsage, "the stand-in's groups have one communicator and one stream");
  group.comm = &comm;
  group.stream = stream;
  return ncclSuccess;
}

ncclResult_t refuse_buffer() {
  return fail(ncclInvalidArgument,
              "a buffer is not within the memory of the communicator's device");
}

ncclResult_t transfer(bool is_send, const void* buffer, size_t count, ncclDataType_t type, int peer,
                      ncclComm& comm, CUstream stream) {
  if (const ncclResult_t result = admit(is_send ? "send" : "recv", comm, type, peer, stream))
    return result;
  const size_t size = count * elements::width(static_cast<xrun_dtype>(position(types, type)));
  char* bytes = stand_in_device_bytes(buffer, size, comm.device);
  if (size > 0 && !bytes) return refuse_buffer();
  group.transfers.push_back({{is_send, peer, size}, bytes});
  return launch_group();
}

ncclResult_t collective(const char* name, Collective kind, const void* in, void* out, size_t count,
                        ncclDataType_t type, ncclRedOp_t op, int root, ncclComm& comm,
                        CUstream stream) {
  if (const ncclResult_t result = admit(name, comm, type, root, stream)) return result;
  if (position(ops, op) < 0) return fail(ncclInvalidArgument, "invalid operation");
  const int rank = comm.hello.rank;
  const int ranks = comm.hello.ranks;
  const int call = ++comm.calls;
  if (has_fault(comm, "fail", call)) return fail(ncclSystemError, "the call was told to fail");
  if (count == 0) return ncclSuccess;

  const Request request{kind, static_cast<xrun_dtype>(position(types, type)),
                        static_cast<xrun_op>(position(ops, op)), root, count};
  const size_t in_size = request.input_size(rank, ranks);
  const size_t out_size = request.output_size(rank, ranks);
  const char* input = stand_in_device_bytes(in, in_size, comm.device);
  char* output = stand_in_device_bytes(out, out_size, comm.device);
  if ((in_size > 0 && !input) || (out_size > 0 && !output)) return refuse_buffer();
  if (overlap_wrongly(input, in_size, output, out_size, rank))
    return fail(ncclInvalidArgument, "the buffers overlap");

  const bool errs = has_fault(comm, "async", call);
  const bool hangs = errs || has_fault(comm, "hang", call);
  const bool corrupts = has_fault(comm, "corrupt", call);
  const bool lingers = has_fault(comm, "linger", call);
  const auto kernel = [=, &comm] {
    if (errs) comm.network_error = fail(ncclRemoteError, "the network was told to fail");
    const int socket = comm.sockets[for_collectives];
    if (hangs || !send_all(socket, &request, sizeof request) || !send_all(socket, input, in_size) ||
        !receive_all(socket, output, out_size)) {
      comm.gone.wait(false);
    }
    if (corrupts && out_size > 0) output[out_size - 1] ^= 0x40;
    if (lingers) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1500));
      trace(comm, "lingered");
    }
  };
  group.collectives.push_back(
      {algorithm_for(request), has_fault(comm, "hang-connect", call), kernel});
  return launch_group();
}

ncclResult_t split(ncclComm& comm, int color, int key, ncclComm_t* result) {
  struct Choice {
    int color;
    int key;
    int rank;
  };
  const Choice own{color, key, comm.hello.rank};
  std::vector<Choice> members(comm.hello.ranks);
  if (has_fault(comm, "hang-split")) comm.gone.wait(false);
  if (!gather(comm, 0, &own, members.data(), sizeof own)) return ncclInternalError;
  std::erase_if(members, [&](const Choice& each) { return each.color != color; });
  std::ranges::stable_sort(members, {}, &Choice::key);
  const int rank = std::ranges::find(members, own.rank, &Choice::rank) - members.begin();

  ncclUniqueId id{};
  std::vector<ncclUniqueId> ids(comm.hello.ranks);
  if (color != NCCL_SPLIT_NOCOLOR && rank == 0) ncclGetUniqueId(&id);
  if (!gather(comm, 1, &id, ids.data(), sizeof id)) return ncclInternalError;
  if (color == NCCL_SPLIT_NOCOLOR) return ncclSuccess;
  ncclComm_t part = nullptr;
  const ncclResult_t made =
      ncclCommInitRank(&part, std::ssize(members), ids[members[0].rank], rank);
  if (made != ncclSuccess) return made;
  part->blocking = comm.blocking;
  std::atomic_ref<ncclComm_t>(*result).store(part);
  return ncclSuccess;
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
  for (const Hub purpose : {for_collectives, for_transfers, for_hosts}) {
    const auto hub = start_hub(*address, purpose);
    if (!hub) return fail(ncclSystemError, "cannot listen");
    ids[purpose] = *hub;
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
  const HubId& id = ids[for_collectives];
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

// As in NCCL, `result` is written at the very end, and the parent's state tells when that is.
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* result,
                           ncclConfig_t* config) {
  trace(live(comm), "split");
  *result = nullptr;
  if (const ncclResult_t state = require_ready(*comm)) return state;
  if (config) return fail(ncclInvalidArgument, "the stand-in's parts take their parent's config");
  if (cuEventQuery(comm->last_collective) != CUDA_SUCCESS)
    return fail(ncclInvalidUsage, "a split amid unfinished work may hang");
  return perform(*comm, [=] { return split(*comm, color, key, result); });
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group.depth == 0) return fail(ncclInvalidUsage, "ncclGroupEnd: not in a group call.");
  --group.depth;
  return launch_group();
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

ncclResult_t ncclReduce(const void* in, void* out, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return collective("reduce", Collective::reduce, in, out, count, type, op, root, live(comm),
                    stream);
}

ncclResult_t ncclSend(const void* in, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return transfer(true, in, count, type, peer, live(comm), stream);
}

ncclResult_t ncclRecv(void* out, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return transfer(false, out, count, type, peer, live(comm), stream);
}
