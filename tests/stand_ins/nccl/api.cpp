// NCCL's entry points that make, split and end a communicator.
#include <algorithm>
#include <array>
#include <vector>

#include "communicator.hpp"

using namespace stand_in;

namespace {

using HubIds = std::array<HubId, 3>;
static_assert(sizeof(HubIds) <= sizeof(ncclUniqueId));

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
