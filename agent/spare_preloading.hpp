#pragma once

#include "agent/preload/preloader.hpp"
#include "rendezvous/protocol/ticket.hpp"
#include "rendezvous/protocol/wireup_messages.hpp"

namespace xrun {

// For an agent that has no ranks in this launch. Imports read variables, so it preloads for the
// ranks that it would have in the place of the job's last node. Without --preload it does nothing.
void preload_as_spare(Preloader& preloader, const EventLoop& loop, const Environment& environment,
                      const Ticket& ticket, Assignment assignment, Launch launch);

}  // namespace xrun
