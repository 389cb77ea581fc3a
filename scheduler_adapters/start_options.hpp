// How --remote-shell, --ssh-option and --srun-args bear on a job's routes.
#pragma once

#include "scheduler_adapters/routes.hpp"
#include "scheduler_adapters/ssh/config/overrides.hpp"

namespace xrun {

struct StartOptions {
  StartMethod method = StartMethod::automatic;
  ssh::Overrides ssh;
  std::vector<std::string> srun_arguments;
};

struct RouteChoice {
  std::vector<Route> routes;
  std::vector<std::string> remarks;      // on options that have no effect on these routes
  std::optional<std::string> directory;  // that the srun's flags give the ranks
};

// As choose_routes, but with --srun-args, srun starts every agent. Throws if options contradict.
RouteChoice choose_routes_for(const std::vector<Host>& hosts, const StartOptions& options,
                              const Environment& environment,
                              const std::function<bool(const Host&)>& is_here);

}  // namespace xrun
