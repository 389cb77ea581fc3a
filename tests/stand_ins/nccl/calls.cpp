// NCCL's entry points that queue work on a stream.
#include <utility>
#include <vector>

#include "communicator.hpp"
#include "support/elements.hpp"

using namespace stand_in;

namespace {

// NCCL's choice is subtler, but goes by the same things. NVLS cannot scale an average's terms.
const char* algorithm_for(const Request& request) {
  if (request.collective != Collective::allreduce) return "ring";
  if (request.output_size(0, 1) < (64 << 10)) return "tree";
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
  if (hangs) comm.gone.wait(false);
  std::string all(comm.hello.ranks, '\0');
  return !hangs && gather(comm, algorithm[0], "", all.data(), 1) ? ncclSuccess : ncclInternalError;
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

}  // namespace

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group.depth == 0) return fail(ncclInvalidUsage, "ncclGroupEnd: not in a group call.");
  --group.depth;
  return launch_group();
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
