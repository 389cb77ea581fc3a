#include "launcher/plan/host_routes.hpp"

#include "launcher/plan/this_machine.hpp"

namespace xrun {

HostRoutes route_hosts(const std::vector<Host>& hosts, const Options& options,
                       const Environment& environment) {
  ThisMachine here(environment);
  HostRoutes chosen{choose_routes_for(hosts,
                                      {options.start_method, options.ssh, options.srun_arguments},
                                      environment, std::bind_front(&ThisMachine::is, &here))};
  for (size_t i = 0; i < hosts.size(); ++i) {
    chosen.is_here.push_back(chosen.routes[i] == Route::local || here.is(hosts[i]));
    if (options.forks_on_this_host && chosen.is_here[i]) chosen.routes[i] = Route::local;
  }
  return chosen;
}

}  // namespace xrun
