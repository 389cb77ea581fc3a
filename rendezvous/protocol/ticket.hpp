// The ticket tells a new agent, on its stdin, which job it belongs to.
#pragma once

#include "rendezvous/protocol/wireup_messages.hpp"

namespace xrun {

std::string write_ticket(const Ticket& ticket);

// Blocks. Throws if the ticket is missing, or is from another version of xrun.
Ticket read_ticket(int fd);

}  // namespace xrun
