// Which starter takes each agent to its host.
#pragma once

#include "scheduler_adapters/schedulers.hpp"

namespace xrun {

// What --launcher asks for. Each scheduler that has a starter has a value, from the last one up.
enum class StartMethod { automatic, local, ssh, libssh2, first_scheduler };

// "auto|local|ssh|...", in the order of their values.
std::string_view start_method_names();
// The scheduler must have a starter.
StartMethod start_method_of(const Scheduler& scheduler);

std::string_view route_name(Route route, const Scheduler& scheduler);

// A route for each host. Contacts nobody. Throws if the method cannot serve these hosts.
std::vector<Route> choose_routes(const std::vector<Host>& hosts, StartMethod method,
                                 const Environment& environment,
                                 const std::function<bool(const Host&)>& is_here);

}  // namespace xrun
