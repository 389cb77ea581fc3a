// The calls of xrun/xrun.h.
#include <xrun/xrun.h>

#include "rendezvous/client/interruption.hpp"
#include "worker_lib/api/boundary.hpp"
#include "worker_lib/api/communicator.hpp"
#include "worker_lib/api/fork_guard.hpp"

using namespace xrun;
using namespace xrun::worker;

struct xrun_comm {
  explicit xrun_comm(std::optional<Duration> stall_timeout)
      : communicator(current_environment(), stall_timeout) {}

  Communicator communicator;
  ForkGuard fork_guard{[this] { communicator.disown(); }};
};

namespace {

Communicator& usable(xrun_comm* comm) {
  if (comm == nullptr) throw std::invalid_argument("the communicator is null");
  if (comm->communicator.is_disowned()) {
    throw std::invalid_argument("a forked child cannot use its parent's communicator");
  }
  return comm->communicator;
}

xrun_status collective(const char* function, xrun_comm* comm, const Arguments& arguments,
                       void* stream) {
  return guarded(function, [&] {
    Communicator& communicator = usable(comm);
    Call call = make_call(arguments, communicator.world().rank, communicator.world().size());
    communicator.run(call, stream);
  });
}

std::optional<Duration> stall_timeout_in(const xrun_options* given) {
  if (given == nullptr) return std::nullopt;
  const double seconds =
      read_sized(given, xrun_options{}, "options", "XRUN_OPTIONS_INIT").stall_timeout_seconds;
  if (!(seconds >= 0)) throw std::invalid_argument("options.stall_timeout_seconds is negative");
  if (seconds == 0) return std::nullopt;
  return duration_of(seconds);
}

template <typename Fact>
int fact_of(const xrun_comm* comm, Fact fact) {
  return comm == nullptr ? -1 : std::invoke(fact, comm->communicator.world());
}

}  // namespace

xrun_status xrun_init(const xrun_options* options, xrun_comm** comm) {
  return guarded(__func__, [&] {
    if (comm == nullptr) throw std::invalid_argument("there is nowhere to put the communicator");
    *comm = nullptr;
    const std::vector<Fd> placeholders = occupy_standard_descriptors();
    *comm = new xrun_comm(stall_timeout_in(options));
  });
}

xrun_status xrun_finalize(xrun_comm* comm) {
  const std::unique_ptr<xrun_comm> owner(comm);
  return comm == nullptr ? XRUN_OK : guarded(__func__, [&] { comm->communicator.finish(); });
}

xrun_status xrun_abort(xrun_comm* comm, const char* reason) {
  return guarded(__func__, [&] { usable(comm).abort(reason ? reason : "no reason given"); });
}

xrun_status xrun_wait(xrun_comm* comm, void* stream) {
  return guarded(__func__, [&] { usable(comm).wait(stream); });
}

int xrun_rank(const xrun_comm* comm) { return fact_of(comm, &World::rank); }
int xrun_size(const xrun_comm* comm) { return fact_of(comm, &World::size); }
int xrun_local_rank(const xrun_comm* comm) { return fact_of(comm, &World::local_rank); }
int xrun_local_size(const xrun_comm* comm) { return fact_of(comm, &World::local_size); }
int xrun_node_rank(const xrun_comm* comm) { return fact_of(comm, &World::node); }
int xrun_num_nodes(const xrun_comm* comm) { return fact_of(comm, &World::nodes); }
int xrun_gpu(const xrun_comm* comm) { return fact_of(comm, &World::gpu); }

xrun_status xrun_barrier(xrun_comm* comm) {
  return collective(__func__, comm, {Kind::barrier}, nullptr);
}

xrun_status xrun_allreduce(xrun_comm* comm, const void* in, void* out, size_t count,
                           xrun_dtype dtype, xrun_op op, void* stream) {
  return collective(__func__, comm, {Kind::allreduce, in, out, count, dtype, op}, stream);
}

xrun_status xrun_broadcast(xrun_comm* comm, const void* in, void* out, size_t count,
                           xrun_dtype dtype, int root, void* stream) {
  return collective(__func__, comm, {Kind::broadcast, in, out, count, dtype, XRUN_SUM, root},
                    stream);
}

xrun_status xrun_allgather(xrun_comm* comm, const void* in, void* out, size_t count,
                           xrun_dtype dtype, void* stream) {
  return collective(__func__, comm, {Kind::allgather, in, out, count, dtype}, stream);
}

xrun_status xrun_reduce_scatter(xrun_comm* comm, const void* in, void* out, size_t count,
                                xrun_dtype dtype, xrun_op op, void* stream) {
  return collective(__func__, comm, {Kind::reduce_scatter, in, out, count, dtype, op}, stream);
}

xrun_status xrun_gpu_start(xrun_comm* comm) {
  return guarded(__func__, [&] { usable(comm).start_gpu(); });
}

xrun_status xrun_gpu_describe(xrun_comm* comm, int rank, xrun_gpu_info* info) {
  return guarded(__func__, [&] {
    require_rank(rank, usable(comm).world().size());
    require_sized(info, "info", "XRUN_GPU_INFO_INIT");
    write_sized(usable(comm).gpu().describe(rank), info);
  });
}

xrun_status xrun_gpu_report(xrun_comm* comm, const char** text) {
  return guarded(__func__, [&] {
    if (text == nullptr) refuse("there is nowhere to put the text");
    *text = usable(comm).gpu().report().c_str();
  });
}

void xrun_set_interrupt_check(int (*check)(void)) { set_interrupt_check(check); }

const char* xrun_last_error(void) { return last_error(); }
