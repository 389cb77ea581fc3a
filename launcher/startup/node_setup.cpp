#include "launcher/startup/node_setup.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/plan/gpu_plan.hpp"

namespace xrun {
namespace {

// For the last node that is left, which nobody can probe.
void trust_likeliest(const Contact& contact, std::vector<Candidate>& candidates) {
  const std::string name = likeliest_interface(contact.interfaces);
  for (Candidate& each : candidates) each.proofs = each.interface.name == name ? 1 : 0;
}

}  // namespace

NodeSetup::NodeSetup(const Plan& plan)
    : plan_(plan), frameworks_(plan), nodes_(plan.ranks.nodes()) {}

void NodeSetup::take_contact(int number, int port, std::vector<Interface> interfaces) {
  if (interfaces.empty()) throw ProtocolError("an agent has no address");
  Node& node = nodes_[number];
  if (node.has_checked_in) return;
  node.port = port;
  node.candidates.clear();
  node.candidates.reserve(interfaces.size());
  for (Interface& interface : interfaces) node.candidates.push_back({std::move(interface)});
}

void NodeSetup::take_check_in(int number, CheckIn message) {
  take_contact(number, message.port, std::move(message.interfaces));
  Node& node = nodes_[number];
  if (std::exchange(node.has_checked_in, true)) return;
  node.gpus = std::move(message.gpus);
  if (!message.remark_on_limits.empty())
    nodes_by_remark_[message.remark_on_limits].push_back(number);
}

std::optional<Contact> NodeSetup::contact(int number) const {
  const Node& node = nodes_[number];
  if (node.candidates.empty()) return std::nullopt;
  Contact contact{number, plan_.nodes[number].name, node.port};
  contact.interfaces.reserve(node.candidates.size());
  for (const Candidate& each : node.candidates) contact.interfaces.push_back(each.interface);
  return contact;
}

void NodeSetup::leave_out(int node) {
  nodes_[node] = {.is_left_out = true};
  frameworks_.take_targets(
      node, std::vector(frameworks_.names_to_check().size(), NameTarget::other_host));
  for (auto& [remark, numbers] : nodes_by_remark_) std::erase(numbers, node);
}

std::vector<Diagnostic> NodeSetup::settle_gpus(
    const Options& options, const Environment& environment,
    const std::function<std::optional<int>(int node)>& held_on) {
  std::vector<GpuFinding> findings;
  findings.reserve(nodes_.size());
  for (int number = 0; number < std::ssize(nodes_); ++number) {
    const Node& node = nodes_[number];
    findings.push_back(node.is_left_out ? GpuFinding{.is_left_out = true}
                                        : GpuFinding{node.gpus, held_on(number)});
  }
  GpuPlan gpus = plan_gpus(std::move(findings), plan_, options, environment);
  for (size_t node = 0; node < nodes_.size(); ++node)
    nodes_[node].gpus = std::move(gpus.nodes[node]);
  for (auto& [remark, numbers] : nodes_by_remark_) {
    if (numbers.empty()) continue;
    std::ranges::sort(numbers);
    gpus.notices.emplace_back(fmt::format("{}: {}", plan_.name_nodes(numbers), remark));
  }
  return std::move(gpus.notices);
}

bool NodeSetup::has_gpus() const {
  return std::ranges::any_of(nodes_, [](const Node& node) { return !node.gpus.tokens.empty(); });
}

void NodeSetup::begin_probing() {
  ring_.clear();
  for (int node = 0; node < std::ssize(nodes_); ++node) {
    if (!nodes_[node].is_left_out) ring_.push_back(node);
  }
  if (ring_.size() == 1 && nodes_.size() > 1) {
    const int last = ring_.front();
    if (!was_reached(last)) trust_likeliest(contact(last).value(), nodes_[last].candidates);
    return;
  }
  for (Node& node : nodes_) {
    for (Candidate& candidate : node.candidates) candidate.proofs = 0;
  }
}

Assignment NodeSetup::assignment(int node) const {
  Assignment assignment{.node = node,
                        .host = plan_.nodes[node].name,
                        .gpus = nodes_[node].gpus,
                        .ports_to_hold = frameworks_.ports_wanted_on(node),
                        .names_to_check = frameworks_.names_to_check()};
  if (!plan_.commands.empty()) assignment.command = plan_.commands[node];
  const auto place = static_cast<int>(std::ranges::lower_bound(ring_, node) - ring_.begin());
  for (const int target : probe_targets(place, static_cast<int>(ring_.size())))
    assignment.probes.push_back(contact(ring_[target]).value());
  return assignment;
}

void NodeSetup::take_probe_report(const ProbeReport& report) {
  for (const Proof& proof : report.proofs) {
    check_node(plan_.ranks, proof.node);
    count_proofs(proof.addresses, nodes_[proof.node].candidates);
  }
  frameworks_.take_targets(report.node, report.name_targets);
  frameworks_.take_ports(report.node, report.held_ports);
}

bool NodeSetup::was_reached(int node) const {
  return std::ranges::any_of(nodes_[node].candidates,
                             [](const Candidate& each) { return each.proofs > 0; });
}

Launch NodeSetup::launch() const {
  std::vector<std::string> hosts;
  std::vector<std::vector<Candidate>> candidates;
  for (const int node : ring_) {
    hosts.push_back(plan_.nodes[node].name);
    candidates.push_back(nodes_[node].candidates);
  }
  std::vector<NodeAddress> addresses = choose_node_addresses(hosts, candidates);
  Launch launch = plan_.launch;
  // The frameworks must not take an empty entry for another host.
  launch.nodes.assign(nodes_.size(), {.address = addresses.front().address});
  for (size_t i = 0; i < ring_.size(); ++i) launch.nodes[ring_[i]] = std::move(addresses[i]);
  frameworks_.fill(launch);
  for (size_t node = 0; node < nodes_.size(); ++node) {
    if (nodes_[node].is_left_out) launch.nodes[node] = {};
  }
  return launch;
}

}  // namespace xrun
