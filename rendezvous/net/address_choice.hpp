// Who probes whom, and which of the proved addresses the ranks are told.
#pragma once

#include <vector>

#include "common/net/interfaces.hpp"
#include "rendezvous/protocol/store_messages.hpp"

namespace xrun {

// The next node, so that a ring covers all, and the opposite one, so that a network which ends at
// the edge of a rack is found out.
std::vector<int> probe_targets(int node, int nodes);

struct Candidate {
  Interface interface;
  int proofs = 0;  // how many nodes reached it
};

// Takes the addresses at which one probe reached a node.
void count_proofs(const std::vector<IpAddress>& reached, std::vector<Candidate>& candidates);

// For each node, one of the candidates that the most probes reached: that in the fastest network
// which all nodes share, unless there is none or every node has a faster one of its own.
std::vector<Interface> choose_addresses(const std::vector<std::vector<Candidate>>& nodes);

// Those addresses with their hosts' names, and the interfaces that NCCL may use beside them.
std::vector<NodeAddress> choose_node_addresses(const std::vector<std::string>& hosts,
                                               const std::vector<std::vector<Candidate>>& nodes);

// A guess, for when no other host can probe this one.
std::string likeliest_interface(const std::vector<Interface>& all);

}  // namespace xrun
