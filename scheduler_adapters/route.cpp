#include "scheduler_adapters/route.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/allocation.hpp"
#include "scheduler_adapters/hosts/host_index.hpp"
#include "scheduler_adapters/slurm/allocation.hpp"

namespace xrun {
namespace {

using IsHere = std::function<bool(const Host&)>;

std::vector<Route> plain_routes(const std::vector<Host>& hosts, const IsHere& is_here) {
  std::vector<Route> routes(hosts.size());
  std::transform(hosts.begin(), hosts.end(), routes.begin(),
                 [&](const Host& host) { return is_here(host) ? Route::local : Route::ssh; });
  return routes;
}

// Hosts outside the allocation keep their plain route, unless the user insisted on the scheduler.
std::vector<Route> scheduler_routes(const std::vector<Host>& hosts, const HostIndex& allocated,
                                    Route route, bool insisted, const IsHere& is_here) {
  std::vector<Route> routes = plain_routes(hosts, is_here);
  for (size_t i = 0; i < hosts.size(); ++i) {
    // SGE may allow no task at all on the master node.
    if (route == Route::qrsh && routes[i] == Route::local) continue;
    if (allocated.find(hosts[i].name)) {
      routes[i] = route;
    } else if (insisted) {
      refuse_input("{} cannot start an agent on {}, which is not in this job's allocation",
                   route_name(route), hosts[i].name);
    }
  }
  return routes;
}

std::vector<Route> slurm_routes(const std::vector<Host>& hosts, bool insisted,
                                const Environment& environment, const IsHere& is_here) {
  // A batch script or a one-node step already holds all that the job has on its node.
  const bool in_step = inside_slurm_step(environment);
  const bool holds_node = in_step ? lookup(environment, "SLURM_STEP_NUM_NODES") == "1" : !insisted;
  const std::string own_name = lookup(environment, "SLURMD_NODENAME").value_or("");
  if (hosts.size() == 1 && holds_node && same_host(hosts[0].name, own_name)) return {Route::local};

  HostIndex allocated;
  for (const SlurmComponent& component : slurm_components(environment)) {
    for (const std::string& node : component.nodes) allocated.add(node);
  }
  return scheduler_routes(hosts, allocated, Route::srun, insisted, is_here);
}

std::vector<Route> sge_routes(const std::vector<Host>& hosts, bool insisted,
                              const Environment& environment, const IsHere& is_here) {
  HostIndex allocated;
  // A task of the job has no host file, and a job's -H must work without one.
  try {
    const Allocation allocation = *read_scheduler_allocation(environment);
    for (const Host& host : allocation.hosts) allocated.add(host.name);
  } catch (const Error&) {
    if (insisted) throw;
  }
  return scheduler_routes(hosts, allocated, Route::qrsh, insisted, is_here);
}

}  // namespace

std::string_view route_name(Route route) {
  constexpr std::string_view names[] = {"local", "ssh", "srun", "qrsh"};
  return names[static_cast<size_t>(route)];
}

std::vector<Route> choose_routes(const std::vector<Host>& hosts, StartMethod method,
                                 const Environment& environment, const IsHere& is_here) {
  const bool insisted = method != StartMethod::automatic;
  const auto everywhere = [&](Route route) { return std::vector<Route>(hosts.size(), route); };
  if (method == StartMethod::local) return everywhere(Route::local);
  if (method == StartMethod::ssh || method == StartMethod::libssh2) return everywhere(Route::ssh);

  const Scheduler scheduler = detect_scheduler(environment);
  if (method == StartMethod::slurm && scheduler != Scheduler::slurm) {
    refuse_input("--launcher slurm needs a Slurm allocation; run xrun under sbatch or salloc");
  }
  if (method == StartMethod::sge && scheduler != Scheduler::sge) {
    refuse_input("--launcher sge needs a parallel SGE job; run xrun under qsub -pe");
  }
  if (scheduler == Scheduler::slurm) return slurm_routes(hosts, insisted, environment, is_here);
  if (scheduler == Scheduler::sge) return sge_routes(hosts, insisted, environment, is_here);
  return plain_routes(hosts, is_here);
}

}  // namespace xrun
