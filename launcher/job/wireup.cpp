#include "launcher/job/wireup.hpp"

namespace xrun {

Wireup::Wireup(const std::vector<Host>& hosts, TreeShape tree)
    : tree_(tree), nodes_(tree.nodes), candidates_(tree.nodes) {
  for (int node = 0; node < tree.nodes; ++node) nodes_[node].contact = {node, hosts[node].name};
}

void Wireup::check_in(int number, CheckIn message) {
  if (number < 0 || number >= tree_.nodes || has_checked_in(number) || message.interfaces.empty()) {
    throw ProtocolError("an agent checked in out of turn");
  }
  for (const Interface& interface : message.interfaces) candidates_[number].push_back({interface});
  Node& node = nodes_[number];
  node.contact.port = message.port;
  node.contact.interfaces = std::move(message.interfaces);
  node.gpus = std::move(message.gpus);
  node.checked_in = true;
  ++checked_in_;
}

Assignment Wireup::assignment(int node, NodeGpus gpus) const {
  Assignment assignment{.node = node, .host = nodes_[node].contact.host, .gpus = std::move(gpus)};
  const int parent = tree_.parent_of(node);
  if (parent != root_node) assignment.parent = nodes_[parent].contact;
  for (const int target : probe_targets(node, tree_.nodes)) {
    assignment.probes.push_back(nodes_[target].contact);
  }
  return assignment;
}

void Wireup::take_probe_report(int node, const ProbeReport& report) {
  if (!all_checked_in() || nodes_[node].probed)
    throw ProtocolError("a probe report came out of turn");
  for (const Proof& proof : report.proofs) {
    if (proof.node < 0 || proof.node >= tree_.nodes) throw ProtocolError("a proof names no node");
    count_proofs(proof.addresses, candidates_[proof.node]);
  }
  nodes_[node].probed = true;
  ++probed_;
}

std::vector<int> Wireup::awaited() const {
  std::vector<int> numbers;
  for (const Node& node : nodes_) {
    if (!(all_checked_in() ? node.probed : node.checked_in)) numbers.push_back(node.contact.node);
  }
  return numbers;
}

std::vector<NodeAddress> Wireup::addresses() const {
  std::vector<std::string> hosts;
  hosts.reserve(nodes_.size());
  for (const Node& node : nodes_) hosts.push_back(node.contact.host);
  return choose_node_addresses(hosts, candidates_);
}

}  // namespace xrun
