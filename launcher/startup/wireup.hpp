#pragma once

#include "launcher/plan/framework_plan.hpp"
#include "rendezvous/net/address_choice.hpp"
#include "rendezvous/protocol/wireup_messages.hpp"

namespace xrun {

// What the root decides during start-up. Every agent checks in, the GPUs are settled, each agent
// probes the nodes that it is assigned, and the addresses are chosen. It owns no socket or clock.
class Wireup {
 public:
  // Throws on bad input. The plan must outlive it.
  Wireup(const Plan& plan, TreeShape tree);

  // Throws ProtocolError for a message that is out of turn.
  void check_in(int node, CheckIn message);
  bool has_checked_in(int node) const { return nodes_[node].checked_in; }
  bool all_checked_in() const { return checked_in_ == tree_.nodes; }

  // `held_on` gives the scheduler's count. Returns what the user should be told of GPUs and limits.
  // Throws an Error if the job must not start.
  std::vector<Diagnostic> settle_gpus(const Options& options, const Environment& environment,
                                      const std::function<std::optional<int>(int node)>& held_on);
  Assignment assignment(int node) const;

  // Throws like check_in, and an Error if the node holds too few ports.
  void take_probe_report(int node, const ProbeReport& report);
  bool all_have_probed() const { return probed_ == tree_.nodes; }

  // The plan's, with the nodes' addresses and the frameworks' settings, but without their ports.
  Launch launch() const;
  const std::vector<NodePorts>& ports() const { return frameworks_.ports(); }
  bool has_gpus() const;

  // The nodes that the current stage waits for.
  std::vector<int> awaited() const;

 private:
  struct Node {
    Contact contact;
    NodeGpus gpus;  // those that it found, until they are settled
    bool checked_in = false;
    bool probed = false;
  };

  const Plan& plan_;
  TreeShape tree_;
  FrameworkPlan frameworks_;
  std::vector<Node> nodes_;
  std::vector<std::vector<Candidate>> candidates_;
  std::map<std::string, std::vector<int>> nodes_by_remark_;
  int checked_in_ = 0;
  int probed_ = 0;
};

}  // namespace xrun
