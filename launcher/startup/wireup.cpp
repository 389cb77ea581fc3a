#include "launcher/startup/wireup.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/plan/gpu_plan.hpp"

namespace xrun {

Wireup::Wireup(const Plan& plan, TreeShape tree)
    : plan_(plan), tree_(tree), frameworks_(plan), nodes_(tree.nodes), candidates_(tree.nodes) {
  for (int node = 0; node < tree.nodes; ++node)
    nodes_[node].contact = {node, plan.nodes[node].name};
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
  if (!message.remark_on_limits.empty())
    nodes_by_remark_[message.remark_on_limits].push_back(number);
}

std::vector<Diagnostic> Wireup::settle_gpus(
    const Options& options, const Environment& environment,
    const std::function<std::optional<int>(int node)>& held_on) {
  std::vector<GpuFinding> findings;
  findings.reserve(nodes_.size());
  for (Node& node : nodes_) findings.push_back({std::move(node.gpus), held_on(node.contact.node)});
  GpuPlan gpus = plan_gpus(std::move(findings), plan_, options, environment);
  for (Node& node : nodes_) node.gpus = std::move(gpus.nodes[node.contact.node]);
  for (auto& [remark, numbers] : nodes_by_remark_) {
    std::ranges::sort(numbers);
    gpus.notices.emplace_back(fmt::format("{}: {}", plan_.name_nodes(numbers), remark));
  }
  return std::move(gpus.notices);
}

Assignment Wireup::assignment(int node) const {
  Assignment assignment{.node = node,
                        .agent = AgentId{node},
                        .host = nodes_[node].contact.host,
                        .gpus = nodes_[node].gpus,
                        .ports_to_hold = frameworks_.ports_wanted_on(node),
                        .names_to_check = frameworks_.names_to_check()};
  if (!plan_.commands.empty()) assignment.command = plan_.commands[node];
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
  frameworks_.take_targets(node, report.name_targets);
  frameworks_.take_ports(node, report.held_ports);
}

bool Wireup::has_gpus() const {
  return std::ranges::any_of(nodes_, [](const Node& node) { return !node.gpus.tokens.empty(); });
}

std::vector<int> Wireup::awaited() const {
  std::vector<int> numbers;
  for (const Node& node : nodes_) {
    if (!(all_checked_in() ? node.probed : node.checked_in)) numbers.push_back(node.contact.node);
  }
  return numbers;
}

Launch Wireup::launch() const {
  std::vector<std::string> hosts;
  hosts.reserve(nodes_.size());
  for (const Node& node : nodes_) hosts.push_back(node.contact.host);
  Launch launch = plan_.launch;
  launch.nodes = choose_node_addresses(hosts, candidates_);
  frameworks_.fill(launch);
  return launch;
}

}  // namespace xrun
