// Finding the world through xrun-rendezvous.
#pragma once

#include "rendezvous/peer/peer_group.hpp"
#include "rendezvous/standalone/access.hpp"

namespace xrun::standalone {

// A process's first call for a server waits for all ranks and proves their addresses, and may be
// repeated if it fails. Each call opens the next generation.
peer::JoinResult join_world(const Environment& environment, std::string_view call);

}  // namespace xrun::standalone
