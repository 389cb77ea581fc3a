#pragma once

#include "launcher/plan/options.hpp"
#include "scheduler_adapters/start_options.hpp"

namespace xrun {

struct HostRoutes : RouteChoice {
  std::vector<bool> is_here;  // its agent runs on this machine, whatever starts it
};

// How agents get to these hosts. Contacts nobody, and throws if the options cannot serve them.
HostRoutes route_hosts(const std::vector<Host>& hosts, const Options& options,
                       const Environment& environment);

}  // namespace xrun
