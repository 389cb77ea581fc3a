// Tries other hosts' addresses. Each host answers with a token, which proves that an address leads
// to the host that was meant; docker0, for one, has the same address everywhere.
#pragma once

#include "common/net/socket.hpp"
#include "common/text/duration.hpp"

namespace xrun::doctor {

// Makes the calls that stdin orders, and answers other hosts until stdin ends. Without addresses it
// does not listen.
void probe_reach(const std::vector<IpAddress>& addresses, PortRange ports, Duration timeout);

}  // namespace xrun::doctor
