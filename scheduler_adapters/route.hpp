#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "common/os/environment.hpp"
#include "scheduler_adapters/hosts/host.hpp"

namespace xrun {

// What --launcher asks for.
enum class StartMethod { automatic, local, ssh, libssh2, slurm, sge };

// How one agent gets to its host.
enum class Route { local, ssh, srun, qrsh };

std::string_view route_name(Route route);

// A route for each host. Contacts nobody. Throws if the method cannot serve these hosts.
std::vector<Route> choose_routes(const std::vector<Host>& hosts, StartMethod method,
                                 const Environment& environment,
                                 const std::function<bool(const Host&)>& is_here);

}  // namespace xrun
