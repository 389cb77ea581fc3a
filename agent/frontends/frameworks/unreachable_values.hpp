#pragma once

#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// In a job of several hosts, replaces an inherited address that does not lead to rank 0, and
// removes an inherited loopback interface: ranks would wait for each other in silence. What was
// given with -x stays. Returns what the user should be told.
std::vector<Notice> mend_unreachable_values(const Launch& launch, const NodeAddress& rank_0,
                                            int rank, Environment& environment);

// "10.0.0.1:80", "[fd00::1]:80".
std::string endpoint(const IpAddress& address, std::string_view port);

}  // namespace xrun
