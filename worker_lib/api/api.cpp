// The calls of xrun/xrun.h that make, free and describe communicators.
#include <xrun/xrun.h>

#include "rendezvous/client/interruption.hpp"
#include "worker_lib/api/handles.hpp"

using namespace xrun;
using namespace xrun::worker;

namespace {

std::optional<Duration> stall_timeout_of(double seconds, const char* name) {
  if (!(seconds >= 0)) refuse("{} is negative", name);
  if (seconds == 0) return std::nullopt;
  return duration_of(seconds);
}

template <typename Fact>
int fact_of(const xrun_comm* comm, Fact fact) {
  return comm == nullptr ? -1 : std::invoke(fact, comm->communicator->world());
}

}  // namespace

xrun_status xrun_init(const xrun_options* options, xrun_comm** comm) {
  return guarded(__func__, [&] {
    xrun_comm*& made = place_for(comm, "communicator");
    const std::vector<Fd> placeholders = occupy_standard_descriptors();
    const xrun_options given =
        options ? read_sized(options, xrun_options{}, "options", "XRUN_OPTIONS_INIT")
                : xrun_options{};
    made = new xrun_comm{std::make_shared<Communicator>(
        environment_with(given.rendezvous),
        stall_timeout_of(given.stall_timeout_seconds, "options.stall_timeout_seconds"))};
  });
}

xrun_status xrun_split(xrun_comm* comm, int color, int key, xrun_comm** part) {
  return guarded(__func__, [&] {
    xrun_comm*& made = place_for(part, "communicator");
    if (auto communicator = usable(comm).split(color, key))
      made = new xrun_comm{std::move(communicator)};
  });
}

xrun_status xrun_subset(xrun_comm* comm, const int* ranks, int count, xrun_comm** part) {
  return guarded(__func__, [&] {
    xrun_comm*& made = place_for(part, "communicator");
    if (ranks == nullptr || count < 1) refuse("the list of ranks is empty");
    made = new xrun_comm{usable(comm).subset({ranks, static_cast<size_t>(count)})};
  });
}

xrun_status xrun_finalize(xrun_comm* comm) {
  // A forked child has neither its threads nor a usable driver, so it is left as it is.
  if (comm == nullptr || comm->communicator->job()->is_disowned) return XRUN_OK;
  const std::unique_ptr<xrun_comm> owner(comm);
  return guarded(__func__, [&] { comm->communicator->finish(); });
}

xrun_status xrun_abort(xrun_comm* comm, const char* reason) {
  return guarded(__func__, [&] { usable(comm).abort(reason ? reason : "no reason given"); });
}

xrun_status xrun_wait(xrun_comm* comm, void* stream) {
  return guarded(__func__, [&] { usable(comm).wait(stream); });
}

xrun_status xrun_set_stall_timeout(xrun_comm* comm, double seconds) {
  return guarded(__func__, [&] {
    *usable(comm).world().own_stall_timeout = stall_timeout_of(seconds, "the timeout").value_or(0s);
  });
}

int xrun_rank(const xrun_comm* comm) { return fact_of(comm, &World::rank); }
int xrun_size(const xrun_comm* comm) { return fact_of(comm, &World::size); }
int xrun_local_rank(const xrun_comm* comm) { return fact_of(comm, &World::local_rank); }
int xrun_local_size(const xrun_comm* comm) { return fact_of(comm, &World::local_size); }
int xrun_node_rank(const xrun_comm* comm) { return fact_of(comm, &World::node); }
int xrun_num_nodes(const xrun_comm* comm) { return fact_of(comm, &World::nodes); }
int xrun_gpu(const xrun_comm* comm) { return fact_of(comm, &World::gpu); }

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
