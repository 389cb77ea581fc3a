#include "agent/frontends/frameworks/variables.hpp"

#include <fmt/core.h>

#include "agent/frontends/frameworks/unreachable_values.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/schedulers.hpp"

namespace xrun {
namespace {

using std::to_string;

void set_if_unset(Environment& environment, std::initializer_list<const char*> names,
                  const std::string& value) {
  for (const char* name : names) environment.try_emplace(name, value);
}

// The items of a JSON list. Addresses need no escaping.
std::string list_workers(const Launch& launch, const RankMap& map) {
  std::vector<std::string> workers;
  for (const int port : launch.frameworks.tensorflow_ports) {
    const NodeAddress& node = launch.nodes.at(map.node_of(static_cast<int>(workers.size())));
    workers.push_back('"' + endpoint(node.address, to_string(port)) + '"');
  }
  return join(workers, ",");
}

}  // namespace

FrameworkVariables::FrameworkVariables(const Context& context)
    : context_(context),
      here_(context.launch.nodes.at(context.node)),
      rank_0_address_(context.launch.nodes.at(context.map.node_of(0)).address),
      tensorflow_workers_(list_workers(context.launch, context.map)) {}

void FrameworkVariables::describe(int rank, Environment& environment) {
  if (context_.launch.tf_config) {
    environment["TF_CONFIG"] =
        fmt::format(R"({{"cluster":{{"worker":[{}]}},"task":{{"type":"worker","index":{}}}}})",
                    tensorflow_workers_, rank);
  }
  if (!context_.launch.frameworks.enabled) return;
  mend_inherited_values(rank, environment);
  describe_to_pytorch(rank, environment);
  describe_to_deepspeed(environment);
  describe_to_jax(environment);
  // Scripts, Horovod's own tests among them, take HOROVOD_RANK to mean that Gloo is in use.
  if (!context_.launch.frameworks.horovod_on_mpi) describe_to_horovod(rank, environment);
  set_if_unset(environment, {"GLOO_SOCKET_IFNAME", "TP_SOCKET_IFNAME"}, here_.interface);
  set_if_unset(environment, {"PYTHONUNBUFFERED"}, "1");
  if (rank == 0) check_world_size(environment);
}

void FrameworkVariables::mend_inherited_values(int rank, Environment& environment) {
  const NodeAddress& rank_0 = context_.launch.nodes.at(context_.map.node_of(0));
  for (const Notice& notice : mend_unreachable_values(context_.launch, rank_0, rank, environment)) {
    if (topics_told_.insert(notice.topic).second) context_.to_parent(encode(notice));
  }
}

void FrameworkVariables::describe_to_pytorch(int rank, Environment& environment) const {
  const Launch& launch = context_.launch;
  const RankMap& map = context_.map;
  set_if_unset(environment, {"RANK", "ROLE_RANK"}, to_string(rank));
  set_if_unset(environment, {"WORLD_SIZE", "ROLE_WORLD_SIZE"}, to_string(map.size()));
  environment.insert({{"LOCAL_RANK", to_string(map.local_rank(rank))},
                      {"LOCAL_WORLD_SIZE", to_string(map.local_size(context_.node))},
                      {"GROUP_RANK", to_string(context_.node)},
                      {"GROUP_WORLD_SIZE", to_string(map.nodes())},
                      {"ROLE_NAME", "default"},
                      {"MASTER_ADDR", rank_0_address_.text()},
                      // Lightning believes the others only if this one is there.
                      {"TORCHELASTIC_RUN_ID", context_.job_id},
                      {"TORCHELASTIC_RESTART_COUNT", to_string(launch.attempt)},
                      {"TORCHELASTIC_MAX_RESTARTS", to_string(launch.max_restarts)},
                      {"TORCHELASTIC_USE_AGENT_STORE", "False"},
                      {"TORCH_NCCL_ASYNC_ERROR_HANDLING", "1"}});
  if (launch.master_port != 0)
    environment.try_emplace("MASTER_PORT", to_string(launch.master_port));
}

// Unlike Horovod's, its cross rank and size count all nodes.
void FrameworkVariables::describe_to_deepspeed(Environment& environment) const {
  environment.insert({{"LOCAL_SIZE", to_string(context_.map.local_size(context_.node))},
                      {"CROSS_RANK", to_string(context_.node)},
                      {"CROSS_SIZE", to_string(context_.map.nodes())}});
}

// No variable of its own gives JAX the rank and size. It takes them from Open MPI's or Slurm's.
void FrameworkVariables::describe_to_jax(Environment& environment) const {
  const int held = context_.launch.frameworks.jax_port;
  const std::string port = lookup(environment, "JAX_COORDINATOR_PORT").value_or(to_string(held));
  const std::string coordinator = endpoint(rank_0_address_, port);
  if (port != "0") environment.try_emplace("JAX_COORDINATOR_ADDRESS", coordinator);
  if (const auto gpus = lookup(environment, "XRUN_GPUS")) {
    environment.try_emplace("JAX_LOCAL_DEVICE_IDS", *gpus);
  }
  const Scheduler& scheduler = *find_scheduler(context_.launch.scheduler);
  const bool scheduler_tells =
      scheduler.traits.is_known_to_frameworks && scheduler.is_task(environment);
  if (!scheduler_tells && context_.launch.serves_mpi) {
    // By this JAX knows mpirun.
    const char* const scheme = rank_0_address_.is_v4() ? "tcp" : "tcp6";
    environment.try_emplace("OMPI_MCA_orte_hnp_uri",
                            fmt::format("0.0;{}://{}", scheme, coordinator));
  }
}

// Not HOROVOD_CONTROLLER: a build crashes if that names a controller which it lacks.
void FrameworkVariables::describe_to_horovod(int rank, Environment& environment) const {
  const RankMap& map = context_.map;
  const int local_rank = map.local_rank(rank);
  int cross_rank = 0;
  int cross_size = 0;
  for (int node = 0; node < map.nodes(); ++node) {
    if (node == context_.node) cross_rank = cross_size;
    if (map.local_size(node) > local_rank) ++cross_size;
  }
  environment.insert({{"HOROVOD_RANK", to_string(rank)},
                      {"HOROVOD_SIZE", to_string(map.size())},
                      {"HOROVOD_LOCAL_RANK", to_string(local_rank)},
                      {"HOROVOD_LOCAL_SIZE", to_string(map.local_size(context_.node))},
                      {"HOROVOD_CROSS_RANK", to_string(cross_rank)},
                      {"HOROVOD_CROSS_SIZE", to_string(cross_size)},
                      {"HOROVOD_HOSTNAME", here_.host},
                      {"HOROVOD_GLOO_IFACE", here_.interface}});
}

// Right for ranks that spawn workers of their own. Otherwise PyTorch would wait in silence.
void FrameworkVariables::check_world_size(const Environment& environment) const {
  const std::string& given = environment.at("WORLD_SIZE");
  const int size = context_.map.size();
  if (given == to_string(size) || context_.launch.forced.contains("WORLD_SIZE")) return;
  context_.to_parent(encode(Notice{
      "WORLD_SIZE", fmt::format("the job has {}, but WORLD_SIZE is set to {} and stays so; unset "
                                "it, or give -x WORLD_SIZE if you mean it",
                                count_of(size, "rank"), quote(given))}));
}

}  // namespace xrun
