#pragma once

#include "launcher/plan/plan.hpp"

namespace xrun {

// Those that an agent holds for the frameworks' servers. 0: none.
struct NodePorts {
  std::vector<int> tensorflow;  // by local rank
  int master = 0;
  int jax = 0;
};

// Puts in the launch the ports of the nodes on which its ranks are.
void choose_ports(const RankMap& ranks, const std::function<const NodePorts&(int node)>& ports_of,
                  Launch& launch);

// Decides what the frameworks get, and how many ports each agent holds for their servers.
class FrameworkPlan {
 public:
  // TF_CONFIG lists every rank, and Linux refuses a variable over 128 KiB.
  static constexpr int max_tensorflow_ranks = 2048;

  // Throws on bad input. The plan must outlive it.
  explicit FrameworkPlan(const Plan& plan);

  int ports_wanted_on(int node) const;
  // Throws if they are too few for --tf-config. Other jobs go on, as most need no port.
  void take_ports(int node, const std::vector<int>& ports);
  const std::vector<NodePorts>& ports() const { return ports_; }
  // The hosts in inherited variables such as MASTER_ADDR. Each node says where they lead.
  const std::vector<std::string>& names_to_check() const { return names_; }
  void take_targets(int node, const std::vector<NameTarget>& targets);
  // The launch must have its nodes' addresses.
  void fill(Launch& launch) const;

 private:
  int tensorflow_ports_on(int node) const;

  const Plan& plan_;
  bool serves_mpi_;
  std::vector<NodePorts> ports_;
  FrameworkSetup setup_;
  std::vector<std::string> names_;
  std::vector<std::vector<NameTarget>> targets_;  // by name, then by node
};

}  // namespace xrun
