#include "rendezvous/net/address_choice.hpp"

#include <algorithm>
#include <climits>
#include <map>
#include <set>

#include "common/os/environment.hpp"

namespace xrun {
namespace {

using Network = std::pair<IpAddress, int>;

Network network_of(const Interface& interface) {
  return {interface.address.network(interface.prefix), interface.prefix};
}

// Of equally fast addresses IPv4 wins, because more libraries can use it.
bool is_better(const Interface& a, const Interface& b) {
  return std::tuple(-a.megabits, !a.address.is_v4(), a.address) <
         std::tuple(-b.megabits, !b.address.is_v4(), b.address);
}

// Best first.
std::vector<Interface> best_proved(const std::vector<Candidate>& candidates) {
  int most = 0;
  for (const Candidate& candidate : candidates) most = std::max(most, candidate.proofs);
  std::vector<Interface> proved;
  for (const Candidate& candidate : candidates) {
    if (candidate.proofs == most) proved.push_back(candidate.interface);
  }
  std::sort(proved.begin(), proved.end(), is_better);
  return proved;
}

// A shared network is as fast as its slowest member.
std::optional<Interface> best_shared_network(const std::vector<std::vector<Interface>>& nodes) {
  struct Members {
    size_t count = 0;
    int slowest = INT_MAX;
  };
  std::map<Network, Members> networks;
  for (const std::vector<Interface>& proved : nodes) {
    std::set<Network> counted;
    for (const Interface& interface : proved) {
      if (!counted.insert(network_of(interface)).second) continue;
      Members& members = networks[network_of(interface)];
      ++members.count;
      members.slowest = std::min(members.slowest, interface.megabits);
    }
  }
  std::optional<Interface> best;
  for (const auto& [network, members] : networks) {
    const Interface whole{"", network.first, network.second, members.slowest};
    if (members.count == nodes.size() && (!best || is_better(whole, *best))) best = whole;
  }
  return best;
}

}  // namespace

std::vector<int> probe_targets(int node, int nodes) {
  if (nodes < 2) return {};
  if (nodes == 2) return {1 - node};
  return {(node + 1) % nodes, (node + (nodes + 1) / 2) % nodes};
}

void count_proofs(const std::vector<IpAddress>& reached, std::vector<Candidate>& candidates) {
  for (Candidate& candidate : candidates) {
    if (std::ranges::count(reached, candidate.interface.address) > 0) ++candidate.proofs;
  }
}

std::vector<Interface> choose_addresses(const std::vector<std::vector<Candidate>>& nodes) {
  std::vector<std::vector<Interface>> proved(nodes.size());
  std::transform(nodes.begin(), nodes.end(), proved.begin(), best_proved);
  const std::optional<Interface> shared = best_shared_network(proved);

  std::vector<Interface> own_best;
  std::vector<Interface> in_shared;
  int slowest_own_best = INT_MAX;
  for (const std::vector<Interface>& own : proved) {
    own_best.push_back(own.at(0));
    slowest_own_best = std::min(slowest_own_best, own_best.back().megabits);
    if (!shared) continue;
    in_shared.push_back(*std::find_if(own.begin(), own.end(), [&](const Interface& interface) {
      return network_of(interface) == network_of(*shared);
    }));
  }
  // A routed fabric, with a subnet for each rack, can beat a flat management network.
  return shared && shared->megabits >= slowest_own_best ? in_shared : own_best;
}

std::vector<NodeAddress> choose_node_addresses(const std::vector<std::string>& hosts,
                                               const std::vector<std::vector<Candidate>>& nodes) {
  std::map<Network, std::set<size_t>> members;
  for (size_t node = 0; node < nodes.size(); ++node) {
    for (const Interface& one : best_proved(nodes[node])) members[network_of(one)].insert(node);
  }
  const auto is_shared = [&](const Interface& one) {
    return members.at(network_of(one)).size() == nodes.size();
  };

  std::vector<NodeAddress> addresses;
  for (const Interface& chosen : choose_addresses(nodes)) {
    const size_t node = addresses.size();
    std::set<std::string> others;
    for (const Interface& other : best_proved(nodes[node])) {
      // NCCL takes one address family, and an alias such as eth0:1 is no second device.
      const bool is_equal = chosen.megabits > 0 && other.megabits == chosen.megabits &&
                            other.address.is_v4() == chosen.address.is_v4() &&
                            is_shared(other) == is_shared(chosen);
      const bool is_alias = other.name.find(':') != std::string::npos;
      if (is_equal && !is_alias && other.name != chosen.name) others.insert(other.name);
    }
    addresses.push_back({hosts[node], chosen.name, chosen.address, {others.begin(), others.end()}});
  }
  return addresses;
}

std::string likeliest_interface(const std::vector<Interface>& all) {
  constexpr std::string_view of_containers[] = {"docker*", "virbr*", "br-*",     "cni*",
                                                "podman*", "lxc*",   "flannel*", "lxdbr*"};
  std::vector<Candidate> candidates;
  for (const Interface& each : select_interfaces(all, {})) {
    // As if probes had reached all but those.
    candidates.push_back({each, is_among(each.name, of_containers) ? 0 : 1});
  }
  return candidates.empty() ? loopback_interface().name : choose_addresses({candidates})[0].name;
}

}  // namespace xrun
