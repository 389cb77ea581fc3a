#include "worker_lib/core/find_world.hpp"

#include <cerrno>
#include <climits>

#include "common/error.hpp"
#include "common/os/environment.hpp"
#include "common/text/text.hpp"
#include "rendezvous/client/client.hpp"
#include "rendezvous/pmix/join.hpp"
#include "rendezvous/standalone/join.hpp"

namespace xrun::worker {
namespace {

std::vector<int> own_gpus(const Environment& environment) {
  const std::string list = lookup(environment, "XRUN_GPUS").value_or("");
  std::vector<int> gpus;
  for (const std::string_view item : split(list, ',')) {
    if (const std::optional<int> ordinal = parse_int(item, 0, INT_MAX)) gpus.push_back(*ordinal);
  }
  return gpus;
}

// Several small worlds would each train a model of their own and report success.
void refuse_larger_launches(const Environment& environment, int size_found) {
  for (const std::string_view name :
       {"XRUN_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "WORLD_SIZE", "HOROVOD_SIZE"}) {
    const int size = number_in(environment, name).value_or(1);
    if (size <= size_found) continue;
    fail("{} says that this is one of {} processes, but {}; start the program with xrun", name,
         size,
         pmix::is_offered(environment) ? fmt::format("PMIx knows of only {}", size_found)
                                       : fmt::format("{} is not set", agent_socket_variable));
  }
}

// Unset in a batch script's own shell.
std::optional<int> tasks_in_slurm_step(const Environment& environment) {
  return number_in(environment, "SLURM_STEP_NUM_TASKS");
}

World world_of(std::unique_ptr<Rendezvous> rendezvous, int rank) {
  if (!rendezvous) return {};
  Place place(RankMap::from_blocks(rendezvous->welcome().rank_map), rank);
  return {std::move(place), std::move(rendezvous)};
}

World join_agent(const Environment& environment, const std::string& socket_name) {
  const std::optional<int> rank = number_in(environment, "XRUN_RANK");
  const std::optional<int> attempt = number_in(environment, "XRUN_ATTEMPT");
  if (!rank || !attempt) fail("XRUN_RANK or XRUN_ATTEMPT was changed after xrun set it");
  Fd connection = connect_local(socket_name);
  if (!connection) {
    fail(
        "cannot reach xrun-agent ({}); has the job ended, or is this process in another network "
        "namespace?",
        errno_text(errno));
  }
  if (!peer_is_same_user(connection.get())) fail("xrun-agent belongs to another user");
  World world =
      world_of(std::make_unique<RendezvousClient>(std::move(connection), *rank, *attempt), *rank);
  world.gpu = number_in(environment, "XRUN_GPU").value_or(-1);
  world.gpus = own_gpus(environment);
  return world;
}

World world_of(peer::JoinResult joined) {
  World world = world_of(std::move(joined.rendezvous), joined.rank);
  world.gpu = joined.gpu;
  return world;
}

World stay_alone(const Environment& environment) {
  // With XRUN_SIZE the step is that of xrun's agents, and srun is not what the user must change.
  const int tasks = tasks_in_slurm_step(environment).value_or(1);
  if (tasks > 1 && !environment.contains("XRUN_SIZE")) {
    fail(
        "SLURM_STEP_NUM_TASKS says that this is one of {} tasks, but srun offers no PMIx; add "
        "--mpi=pmix to srun, or start the program with xrun",
        tasks);
  }
  refuse_larger_launches(environment, 1);
  if (!lookup(environment, standalone::rank_variable).value_or("").empty()) {
    fail("{} is set, but {} is not", standalone::rank_variable, standalone::server_variable);
  }
  World world;
  world.gpu = number_in(environment, "XRUN_GPU").value_or(-1);
  return world;
}

// A site that makes --mpi=pmix the default offers it to every interactive shell as well.
bool is_slurms_only_task(const Environment& environment) {
  return tasks_in_slurm_step(environment) == 1 &&
         lookup(environment, "PMIX_NAMESPACE").value_or("").starts_with("slurm.pmix.");
}

// As in `xrun -np 1 mpirun -np 8 train`, whose processes inherit the variables of xrun's rank.
bool is_under_inner_launcher(const Environment& environment) {
  return pmix::is_offered(environment) &&
         !lookup(environment, "PMIX_NAMESPACE").value_or("").starts_with("xrun-");
}

}  // namespace

World find_world(const Environment& environment, std::string_view call) {
  if (standalone::is_named(environment)) return world_of(standalone::join_world(environment, call));
  const std::optional<std::string> socket_name = lookup(environment, agent_socket_variable);
  if (socket_name && !is_under_inner_launcher(environment))
    return join_agent(environment, *socket_name);
  if (!pmix::is_offered(environment)) return stay_alone(environment);
  try {
    return world_of(pmix::join_world(environment, call,
                                     [&](int size) { refuse_larger_launches(environment, size); }));
  } catch (const Error&) {
    // One task needs no PMIx library.
    if (!is_slurms_only_task(environment)) throw;
    return stay_alone(environment);
  }
}

}  // namespace xrun::worker
