// The ticket tells a new agent, on its stdin, which job it belongs to.
#pragma once

#include "rendezvous/protocol/wireup_messages.hpp"

namespace xrun {

// "xrun 0.2.0 protocol 8". All of a job's programs must have the same.
std::string version_line();

std::string write_ticket(const Ticket& ticket);

// Blocks. Throws if the ticket is missing, or is from another version of xrun.
Ticket read_ticket(int fd);
// Whether a stream that begins so can be a ticket.
bool may_begin_ticket(std::string_view bytes);
// From all that write_ticket gave.
Ticket parse_ticket(std::string_view bytes);

}  // namespace xrun
