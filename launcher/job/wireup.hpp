#pragma once

#include "rendezvous/net/address_choice.hpp"
#include "rendezvous/protocol/store_messages.hpp"
#include "rendezvous/protocol/wireup_messages.hpp"
#include "scheduler_adapters/hosts/host.hpp"

namespace xrun {

// The root's account of start-up: first every agent checks in, then each probes the nodes that it
// is assigned. It owns no socket or clock.
class Wireup {
 public:
  Wireup(const std::vector<Host>& hosts, TreeShape tree);

  // These throw ProtocolError for a message that is out of turn.
  void check_in(int node, CheckIn message);
  void take_probe_report(int node, const ProbeReport& report);

  bool all_checked_in() const { return checked_in_ == tree_.nodes; }
  bool all_have_probed() const { return probed_ == tree_.nodes; }
  // The nodes that the current stage waits for.
  std::vector<int> awaited() const;
  bool has_checked_in(int node) const { return nodes_[node].checked_in; }

  const NodeGpus& gpus_found(int node) const { return nodes_[node].gpus; }
  Assignment assignment(int node, NodeGpus gpus) const;
  std::vector<NodeAddress> addresses() const;

 private:
  struct Node {
    Contact contact;
    NodeGpus gpus;
    bool checked_in = false;
    bool probed = false;
  };

  TreeShape tree_;
  std::vector<Node> nodes_;
  std::vector<std::vector<Candidate>> candidates_;
  int checked_in_ = 0;
  int probed_ = 0;
};

}  // namespace xrun
