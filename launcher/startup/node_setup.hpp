#pragma once

#include "launcher/plan/framework_plan.hpp"
#include "rendezvous/net/address_choice.hpp"
#include "rendezvous/protocol/wireup_messages.hpp"

namespace xrun {

// What the agents find on their hosts, and what the root makes of that: each node's GPUs, ports
// and address.
class NodeSetup {
 public:
  // Throws on bad input. The plan must outlive it.
  explicit NodeSetup(const Plan& plan);

  // A node's first check-in is its last word. These throw ProtocolError if it has no address.
  void take_contact(int node, int port, std::vector<Interface> interfaces);
  void take_check_in(int node, CheckIn message);
  // Nothing until the node has said.
  std::optional<Contact> contact(int node) const;
  void leave_out(int node);

  // `held_on` gives the scheduler's count. Returns what the user should be told of GPUs and limits.
  // Throws an Error if the job must not start, and GpuShortage if that is for some nodes' sake.
  std::vector<Diagnostic> settle_gpus(const Options& options, const Environment& environment,
                                      const std::function<std::optional<int>(int node)>& held_on);
  const NodeGpus& gpus(int node) const { return nodes_[node].gpus; }
  bool has_gpus() const;

  // Forgets all proofs, and deals out the probes among the nodes that remain.
  void begin_probing();
  Assignment assignment(int node) const;
  // Throws ProtocolError, and an Error if the node holds too few ports.
  void take_probe_report(const ProbeReport& report);
  bool was_reached(int node) const;

  // The plan's, with the nodes' addresses. Those of nodes that are left out are empty.
  Launch launch() const;
  const std::vector<NodePorts>& ports() const { return frameworks_.ports(); }

 private:
  struct Node {
    int port = 0;
    std::vector<Candidate> candidates;
    NodeGpus gpus;  // those that it found, until they are settled
    bool has_checked_in = false;
    bool is_left_out = false;
  };

  const Plan& plan_;
  FrameworkPlan frameworks_;
  std::vector<Node> nodes_;
  std::vector<int> ring_;  // the nodes that probe each other
  std::map<std::string, std::vector<int>> nodes_by_remark_;
};

}  // namespace xrun
